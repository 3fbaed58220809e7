//! Turns the one SQL text into each database's own. The crate's docs list the rules.

/// Which database a store is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// A file on this machine.
    Sqlite,
    /// A server that many machines may share.
    Postgres,
}

/// A spelling comes before any shorter one that it contains.
const FOR_SQLITE: [(&str, &str); 10] = [
    ("--sqlite ", ""),
    ("= ANY($", "IN rarray($"),
    ("FOR UPDATE SKIP LOCKED", ""),
    ("FOR UPDATE", ""),
    ("FOR KEY SHARE", ""),
    ("GREATEST(", "max("),
    ("LEAST(", "min("),
    ("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"),
    ("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY"),
    ("BYTEA", "BLOB"),
];

impl Dialect {
    /// Whatever does not name a PostgreSQL server is taken for a file.
    pub(crate) fn of(location: &str) -> Self {
        match location.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Self::Postgres,
            _ => Self::Sqlite,
        }
    }

    pub(crate) fn translate(self, sql: &str) -> String {
        match self {
            Self::Postgres => sql.replace("--postgres ", ""),
            Self::Sqlite => {
                let respell = |sql: String, (from, to): &(&str, &str)| sql.replace(from, to);
                // SQLite takes `$2` for a name, and numbers names by first use. `?2` is meant.
                let sql = FOR_SQLITE.iter().fold(sql.to_owned(), respell);
                rename_parameters(&sql, |_| "?")
            }
        }
    }
}

/// Puts in the place of each parameter's `$` the `prefix` for its number.
pub(crate) fn rename_parameters(sql: &str, prefix: impl Fn(usize) -> &'static str) -> String {
    let mut pieces = sql.split('$');
    let mut numbered = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.bytes().take_while(u8::is_ascii_digit).count();
        numbered.push_str(piece[..digits].parse().map_or("$", &prefix));
        numbered.push_str(piece);
    }
    numbered
}
