//! libpq's file of passwords, `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::path::Path;

/// The password in the first line that fits `wanted`, which is a line's other four fields.
pub(super) fn password(path: &Path, wanted: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        tracing::warn!(
            "{} is ignored, since others may read it: run chmod 600 on it",
            path.display()
        );
        return None;
    }
    find(&String::from_utf8_lossy(&std::fs::read(path).ok()?), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|fields| {
        let fits = (fields.iter().zip(wanted)).all(|(field, it)| field == "*" || field == it);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_fits_counts() {
        let text = "#db:*:*:ann:no\r\ndb:5433:*:ann:other\r\ndb:*\r\n*:5432:shop:ann:a\\:b\\\\\r\n*:*:*:ann:last";
        let password = |dbname, user| find(text, ["db", "5432", dbname, user]);
        assert_eq!(password("shop", "ann").unwrap(), "a:b\\");
        assert_eq!(password("books", "ann").unwrap(), "last");
        assert_eq!(password("shop", "bob"), None);
    }
}
