//! A trace's file, and the one before it, whose name ends in `.1`.
//!
//! It is opened for each frame, so that an operator may move or delete it at any time.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use crate::settings::Trace;

/// Tells a trace from a file that a slip in the settings would otherwise destroy.
const FIRST_LINE: &str = "# shiftwork-sms protocol trace\n";

/// Creates the file, or checks that it is a trace, and lets only its owner read it.
pub(super) fn prepare(path: &Path) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return Err(io::Error::other("it is not a plain file"));
    }
    let (file, mut start) = (open(path)?, Vec::new());
    (&file)
        .take(FIRST_LINE.len() as u64)
        .read_to_end(&mut start)?;
    if !FIRST_LINE.as_bytes().starts_with(&start) {
        return Err(io::Error::other("it holds something other than a trace"));
    }
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(())
}

/// Whether `path` is a SQLite database, or one of the files that it keeps beside it.
pub(super) fn belongs_to(path: &Path, database: &Path) -> bool {
    let real = |path| Some(fs::canonicalize(path).ok()?.to_string_lossy().into_owned());
    real(path)
        .zip(real(database))
        .is_some_and(|(path, database)| {
            (path.strip_prefix(&database))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        })
}

pub(super) fn append(
    Trace {
        path, max_bytes, ..
    }: &Trace,
    text: &str,
) -> io::Result<()> {
    let mut file = open(path)?;
    let mut len = file.metadata()?.len();
    if len + text.len() as u64 > max_bytes / 2 {
        fs::rename(path, path.with_added_extension("1"))?;
        (file, len) = (open(path)?, 0);
    }
    if len == 0 {
        file.write_all(FIRST_LINE.as_bytes())?;
    }
    file.write_all(text.as_bytes())
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_frames_are_kept_within_the_bound() {
        let folder = tempfile::tempdir().unwrap();
        let trace = Trace {
            path: folder.path().join("a.trace"),
            max_bytes: 1000,
            reveal: Default::default(),
        };
        for frame in 0..500 {
            append(&trace, &format!("{frame}\n")).unwrap();
        }
        let [older, newer] =
            ["a.trace.1", "a.trace"].map(|it| fs::read_to_string(folder.path().join(it)).unwrap());
        let both = older + &newer;
        assert!((500..=1000).contains(&both.len()), "{both}");
        let frames = Vec::from_iter(both.lines().filter_map(|it| it.parse::<u32>().ok()));
        assert_eq!(frames, Vec::from_iter(frames[0]..500));
    }
}
