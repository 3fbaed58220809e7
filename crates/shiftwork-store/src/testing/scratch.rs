//! Databases that last for one test.

use tempfile::TempDir;

use crate::connection::{Access, Database};
use crate::error::Result;
use crate::postgres::Postgres;

/// A fresh database, which is removed when this is dropped.
#[derive(Debug)]
pub struct Scratch {
    location: String,
    home: Home,
}

#[derive(Debug)]
enum Home {
    Folder { _folder: TempDir },
    Cluster { admin_url: String, name: String },
}

impl Scratch {
    /// A SQLite file, not yet created, in a temporary folder.
    pub fn sqlite() -> Self {
        let folder = TempDir::new().expect("cannot make a temporary folder");
        let location = folder.path().join("scratch.db").display().to_string();
        Self {
            location,
            home: Home::Folder { _folder: folder },
        }
    }

    /// A database in the cluster that `SHIFTWORK_TEST_POSTGRES` names.
    pub fn postgres() -> Self {
        let admin_url = std::env::var("SHIFTWORK_TEST_POSTGRES")
            .expect("SHIFTWORK_TEST_POSTGRES is not set: run scripts/interop postgres");
        let name = format!("scratch_{:016x}", fastrand::u64(..));
        administer(&admin_url, &format!("CREATE DATABASE {name}"))
            .expect("cannot create a scratch database");
        let (server, _) = admin_url
            .rsplit_once('/')
            .expect("the URL ends with a database's name");
        Self {
            location: format!("{server}/{name}"),
            home: Home::Cluster { admin_url, name },
        }
    }

    /// What to give to [`Store::open`](crate::Store::open).
    pub fn location(&self) -> &str {
        &self.location
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Home::Cluster { admin_url, name } = &self.home {
            let _ = administer(admin_url, &format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

fn administer(url: &str, sql: &str) -> Result<()> {
    Postgres::new(url)?.connect(Access::Write)?.script(sql)
}
