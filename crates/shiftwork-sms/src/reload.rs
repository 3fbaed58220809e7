//! How `reload` reaches each running `serve`, and gets its answer.
//!
//! It goes through the database as every other command does, so it needs no key or socket of its
//! own, and reaches all nodes. Each `serve` keeps a row in `sms_server`, and polls it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shiftwork_store::{Error, Result, Store, params};

use crate::maintenance::Chore;
use crate::process::lock;
use crate::settings::Changes;

const POLL: Duration = Duration::from_millis(250);
/// How long a process that ends waits for its row to go.
const LEAVE_WITHIN: Duration = Duration::from_secs(1);

/// What a `serve` made of its settings file.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(crate) enum ReloadResult {
    Reloaded(Changes),
    Refused { error: String },
    Silent,
}

#[derive(Serialize)]
pub(crate) struct ServerReload {
    pub(crate) host: String,
    pub(crate) url: String,
    #[serde(flatten)]
    pub(crate) answer: ReloadResult,
}

/// Asks every `serve`, or those on this machine, and waits for their answers. One that gives none
/// in time has most likely been killed, and is forgotten. If it lives, it signs in again.
pub(crate) fn ask(store: &Store, only_here: bool, wait: Duration) -> Result<Vec<ServerReload>> {
    let asking = store.write(move |tx| {
        let ask = "UPDATE sms_server SET asked = asked + 1 WHERE host = coalesce($1, host)
                   RETURNING id, asked, host, url";
        tx.query_map(ask, params![only_here.then(host).as_deref()], |row| {
            Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
        })
    });
    let asked: Vec<(i64, i64, String, String)> = asking.wait()?;
    let (start, mut answers) = (Instant::now(), Vec::new());
    for (id, request, host, url) in asked {
        let answer = loop {
            let select =
                "SELECT CASE WHEN answered >= $2 THEN answer END FROM sms_server WHERE id = $1";
            let row = store.read(|tx| tx.query_opt(select, params![id, request]))?;
            match row.map(|row| row.get::<Option<String>>(0)).transpose()? {
                Some(Some(json)) => break serde_json::from_str(&json).map_err(not_json)?,
                Some(None) if start.elapsed() < wait => std::thread::sleep(POLL / 5),
                _ => {
                    store
                        .write(move |tx| tx.execute(DELETE, params![id]))
                        .wait()?;
                    break ReloadResult::Silent;
                }
            }
        };
        answers.push(ServerReload { host, url, answer });
    }
    answers.sort_by(|a, b| (&a.host, &a.url).cmp(&(&b.host, &b.url)));
    Ok(answers)
}

const DELETE: &str = "DELETE FROM sms_server WHERE id = $1";

/// The end that `serve` holds. A chore does the polling, so a database that hangs holds up no signal.
pub(crate) struct Listener {
    chore: Option<Chore>,
    row: Arc<ServerRow>,
}

/// A request that is still to be answered.
pub(crate) struct Request(i64);

struct ServerRow {
    store: Store,
    id: i64,
    url: String,
    requests: Mutex<Requests>,
}

/// The numbers of the last request that was seen and of the last that was answered, with its answer.
#[derive(Clone, Default)]
struct Requests {
    asked: i64,
    answered: i64,
    answer: Option<String>,
}

impl Listener {
    pub(crate) fn start(store: &Store, url: String) -> anyhow::Result<Self> {
        let row = Arc::new(ServerRow {
            store: store.clone(),
            id: fastrand::i64(1..),
            url,
            requests: Mutex::default(),
        });
        // A service starts on a full disk too. The chore then tries again, and logs the cause.
        let _ = row.insert(true);
        let polled = row.clone();
        let chore = Chore::start("reload", POLL, Duration::ZERO, move || {
            polled.poll()?;
            Ok(false)
        })?;
        let chore = Some(chore);
        Ok(Self { chore, row })
    }

    pub(crate) fn request(&self) -> Option<Request> {
        let requests = lock(&self.row.requests);
        (requests.asked > requests.answered).then(|| Request(requests.asked))
    }

    pub(crate) fn answer(&self, request: Request, answer: &ReloadResult) {
        let mut requests = lock(&self.row.requests);
        (requests.answered, requests.answer) = (request.0, serde_json::to_string(answer).ok());
    }
}

impl ServerRow {
    fn poll(&self) -> Result<()> {
        let select = "SELECT asked, answered FROM sms_server WHERE id = $1";
        let Some(row) = self
            .store
            .read(|tx| tx.query_opt(select, params![self.id]))?
        else {
            return self.insert(false);
        };
        lock(&self.requests).asked = row.get(0)?;
        let Requests {
            answered, answer, ..
        } = lock(&self.requests).clone();
        if answered > row.get(1)? {
            let id = self.id;
            let update = "UPDATE sms_server SET answered = $2, answer = $3 WHERE id = $1";
            let written = self
                .store
                .write(move |tx| tx.execute(update, params![id, answered, answer.as_deref()]));
            written.wait()?;
        }
        Ok(())
    }

    /// At the start it takes the place of a row that a killed process has left for the same address.
    fn insert(&self, is_start: bool) -> Result<()> {
        let (id, url, asked) = (self.id, self.url.clone(), lock(&self.requests).asked);
        let inserted = self.store.write(move |tx| {
            let delete = "DELETE FROM sms_server WHERE host = $1 AND url = $2";
            tx.send_if(is_start, |tx| tx.send(delete, params![&host(), &url]))?;
            let insert = "INSERT INTO sms_server VALUES ($1, $2, $3, $4, $4, NULL)";
            tx.execute(insert, params![id, &host(), &url, asked])
        });
        inserted.wait().map(drop)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // First, or it would put the row back.
        self.chore = None;
        let id = self.row.id;
        let deleted = self
            .row
            .store
            .write(move |tx| tx.execute(DELETE, params![id]));
        let _ = deleted.wait_timeout(LEAVE_WITHIN);
    }
}

fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

fn not_json(error: serde_json::Error) -> Error {
    Error::bug(format!("the answer to a reload cannot be read: {error}"))
}
