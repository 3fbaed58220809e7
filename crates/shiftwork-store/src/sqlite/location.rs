//! Finds the file that a location names: a path, or a `sqlite:` URL as sqlx writes it.

use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

const ADVICE: &str = "give a file's path or a postgres:// URL";

pub(super) fn path(location: &str) -> Result<String> {
    let path = match (location.strip_prefix("sqlite:"), location.split_once("://")) {
        // Version 0.1.0 took such a URL for a name, and that file has the data.
        (Some(_), None) if Path::new(location).is_file() => location.to_owned(),
        (Some(rest), _) => path_of_url(rest.strip_prefix("//").unwrap_or(rest))?,
        (None, Some((scheme, _))) => {
            return Err(Error::invalid(format!(
                "{scheme}:// is not supported; {ADVICE}"
            )));
        }
        (None, None) => location.to_owned(),
    };
    match &*path {
        "" => Err(Error::invalid(ADVICE)),
        ":memory:" => Err(in_memory()),
        _ => Ok(path),
    }
}

fn path_of_url(url: &str) -> Result<String> {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    for parameter in query.split('&') {
        match parameter {
            "" | "mode=rw" | "mode=rwc" | "cache=private" | "cache=shared" | "immutable=0"
            | "immutable=false" => {}
            "mode=memory" => return Err(in_memory()),
            _ => {
                // Only the name is shown, since an unknown parameter may hold a password.
                let name = parameter.split('=').next().unwrap_or_default();
                return Err(Error::invalid(format!(
                    "the sqlite: URL's parameter {name:?} cannot be honoured: the file is opened \
                     for reading and writing, in the usual way"
                )));
            }
        }
    }
    let path = percent_decode_str(path).decode_utf8();
    let path = path.map_err(|_| Error::invalid("the sqlite: URL's path is not UTF-8"))?;
    Ok(path.into_owned())
}

fn in_memory() -> Error {
    Error::invalid(format!("a database in memory keeps nothing; {ADVICE}"))
}
