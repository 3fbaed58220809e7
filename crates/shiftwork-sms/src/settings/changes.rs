//! How one version of the settings differs from another.
//!
//! The files are compared, and not what they resolve to, so that a change is named as it was typed
//! and a new setting needs no code here.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, mem};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::Settings;

/// The value of a key that has one of these words in its name is never shown. A URL may hold a
/// password or a token.
const SECRET_WORDS: [&str; 6] = ["password", "key", "secret", "database", "url", "urls"];

/// The file as it was read, secrets included.
#[derive(Clone)]
pub(super) struct Document(pub(super) Table);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub(crate) changes: Vec<Change>,
    /// Settings that differ from those in force, and stay as they are until the next start.
    pub(crate) needs_restart: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    /// As `gateway.mobile.rate`.
    setting: String,
    change: Kind,
    /// In TOML. A table and a secret have none.
    from: Option<String>,
    to: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Added,
    Removed,
    Changed,
}

impl Settings {
    /// Makes these settings fit to follow `running` in the same process, and says how they differ.
    pub(crate) fn follow(&mut self, running: &Self) -> Changes {
        fn keep<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            mem::replace(new, old.clone()) != *old
        }
        let fixed = [
            ("database", keep(&mut self.database, &running.database)),
            ("listen", keep(&mut self.listen, &running.listen)),
            (
                "retry.lease",
                keep(&mut self.retry.lease, &running.retry.lease),
            ),
        ];
        let mut changes = Vec::new();
        let [old, new] = [running, self].map(|it| Value::Table(it.document.0.clone()));
        compare("", Some(&old), Some(&new), &mut changes);
        changes.retain(|change| {
            let setting = change.setting.trim_end_matches("_env");
            fixed.iter().all(|(name, _)| *name != setting)
        });
        let differing = fixed.iter().filter(|(_, differs)| *differs);
        Changes {
            changes,
            needs_restart: differing.map(|(name, _)| name.to_string()).collect(),
        }
    }
}

fn compare(setting: &str, old: Option<&Value>, new: Option<&Value>, changes: &mut Vec<Change>) {
    let change = match (old, new) {
        _ if old == new => return,
        (None, _) => Kind::Added,
        (_, None) => Kind::Removed,
        _ => Kind::Changed,
    };
    // A gateway or an account comes and goes whole, but `[retry]` is there even if it is not written.
    let is_whole = !matches!(change, Kind::Changed)
        && setting.contains('.')
        && !setting.starts_with("priority.");
    let [old_members, new_members] = [old, new].map(members);
    let names = BTreeSet::from_iter(old_members.keys().chain(new_members.keys()));
    if !is_whole && !names.is_empty() {
        for name in names {
            let [old, new] = [&old_members, &new_members].map(|it| it.get(name).copied());
            let inner = format!("{setting}.{name}");
            compare(inner.trim_start_matches('.'), old, new, changes);
        }
        return;
    }
    let key = setting.rsplit('.').next().unwrap_or_default();
    let is_secret =
        !key.ends_with("_env") && key.split('_').any(|word| SECRET_WORDS.contains(&word));
    let is_shown = !is_secret && names.is_empty();
    let [from, to] = [old, new].map(|it| it.filter(|_| is_shown).map(Value::to_string));
    changes.push(Change {
        setting: setting.into(),
        change,
        from,
        to,
    });
}

/// What a table holds, or a list of tables. Those go by their names, and failing that by their
/// places from 1.
fn members(value: Option<&Value>) -> BTreeMap<String, &Value> {
    let mut members = BTreeMap::new();
    match value {
        Some(Value::Table(table)) => members.extend(table.iter().map(|(k, v)| (k.clone(), v))),
        Some(Value::Array(list)) if list.iter().all(Value::is_table) => {
            for (place, table) in (1..).zip(list) {
                let name = table.get("name").and_then(Value::as_str);
                let name = name.map_or_else(|| place.to_string(), String::from);
                // The keys of one account share a name.
                let (mut unique, mut count) = (name.clone(), 1);
                while members.contains_key(&unique) {
                    count += 1;
                    unique = format!("{name}#{count}");
                }
                members.insert(unique, table);
            }
        }
        _ => {}
    }
    members
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.setting)?;
        match (&self.from, &self.to, self.change) {
            (Some(from), Some(to), _) => write!(f, "changed from {from} to {to}"),
            (None, Some(to), _) => write!(f, "set to {to}"),
            (Some(from), None, _) => write!(f, "removed; it was {from}"),
            (None, None, Kind::Added) => f.write_str("added"),
            (None, None, Kind::Removed) => f.write_str("removed"),
            (None, None, Kind::Changed) => f.write_str("changed"),
        }
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Document(..)")
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn parse(text: &str) -> Settings {
        Settings::parse(text, Path::new("shiftwork.toml")).unwrap()
    }

    fn gateway(name: &str, password: &str, more: &str) -> String {
        format!(
            "[[gateway]]\nname = '{name}'\nprotocol = 'smpp'\naddress = '127.0.0.1:1'\n\
             account = 'a'\npassword = '{password}'\n{more}\n"
        )
    }

    #[test]
    fn changes_are_named_as_typed_and_tell_no_secret() {
        let old = gateway("a", "old", "rate = 5\nwindow = 2") + &gateway("b", "old", "");
        let new = "[priority.bulk]\nhours = '08:00-21:00'\n\
             [[api_key]]\nname = 'shop'\nkey = 'hidden-0123456789abcdef'\nscopes = ['send']\n"
            .to_owned()
            + &gateway("c", "hidden", "")
            + &gateway("a", "hidden", "rate = 9 # more");
        let found = parse(&new).follow(&parse(&old));
        assert_eq!(
            Vec::from_iter(found.changes.iter().map(Change::to_string)),
            [
                "api_key.shop: added",
                "gateway.a.password: changed",
                "gateway.a.rate: changed from 5 to 9",
                "gateway.a.window: removed; it was 2",
                "gateway.b: removed",
                "gateway.c: added",
                "priority.bulk.hours: set to \"08:00-21:00\"",
            ]
        );
        assert!(!serde_json::to_string(&found).unwrap().contains("hidden"));
    }

    #[test]
    fn what_needs_a_restart_stays_and_is_named_at_every_reload() {
        let file = "database = 'new.db'\nlisten = '127.0.0.1:1'\n[retry]\nlease = '9s'";
        let (first, mut running) = (parse(""), parse(""));
        for _ in 0..2 {
            let mut next = parse(file);
            let found = next.follow(&running);
            assert_eq!(found.needs_restart, ["database", "listen", "retry.lease"]);
            assert!(found.changes.is_empty(), "{found:?}");
            running = next;
        }
        assert_eq!(
            (running.database, running.listen, running.retry.lease),
            (first.database, first.listen, first.retry.lease)
        );
    }
}
