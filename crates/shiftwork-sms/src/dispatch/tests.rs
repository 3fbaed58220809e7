//! The whole engine against the simulator, over real sockets, on both databases.

mod accounts;
mod controls;
mod evidence;
mod fallback;
mod intake;
mod nodes;
mod races;
mod receipts;
mod sending;
mod upgrades;

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shiftwork_carrier::simulator::{Accepted, Family, Faults, Options, Reaction, Simulator};
use shiftwork_store::testing::eventually;
use shiftwork_store::{Column, on_both_stores, params};

use crate::message::{Checked, Draft, MessageId, Status};
use crate::service::{Dispatcher, Scope, Service};
use crate::settings::{Priority, Settings};

const TO: &str = "13800138000";

fn simulator(family: Family, faults: Faults) -> Simulator {
    let options = Options {
        faults,
        ..Options::new(family)
    };
    Simulator::start("127.0.0.1:0", options).unwrap()
}

fn cmpp() -> Simulator {
    simulator(Family::Cmpp, Faults::default())
}

fn smpp() -> Simulator {
    simulator(Family::Smpp, Faults::default())
}

/// A `[[gateway]]` table, with `more` keys and any tables after them.
fn gateway(name: &str, simulator: &Simulator, more: &str) -> String {
    let (protocol, address) = (simulator.settings().protocol, simulator.address());
    format!(
        "[[gateway]]\nname = \"{name}\"\nprotocol = \"{protocol}\"\naddress = \"{address}\"\n\
         account = \"900001\"\npassword = \"888888\"\nsender = \"10690001\"\n\
         reconnect = \"10ms\"\n{more}\n"
    )
}

fn draft(to: &str, text: &str) -> Draft {
    Draft {
        to: to.into(),
        text: text.into(),
        ..Draft::default()
    }
}

/// Messages with texts of their own, each to another number.
fn drafts(count: usize, priority: Priority, campaign: Option<&str>) -> Vec<Draft> {
    let label = campaign.unwrap_or(priority.as_str());
    let one = |n| Draft {
        priority,
        campaign: campaign.map(Into::into),
        ..draft(&format!("139{n:08}"), &format!("{label} {n}"))
    };
    (0..count).map(one).collect()
}

fn three_parts() -> String {
    "长".repeat(150)
}

fn texts(accepted: &[Accepted]) -> Vec<&str> {
    accepted.iter().map(|part| part.text.as_str()).collect()
}

#[track_caller]
fn assert_each_once(accepted: &[Accepted], count: usize) {
    let parts = accepted.iter().map(|it| (&it.to, &it.text, it.part));
    let distinct = std::collections::HashSet::<_>::from_iter(parts).len();
    assert_eq!((accepted.len(), distinct), (count, count));
}

fn parse(database: &str, settings: &str) -> Settings {
    let text = format!("database = {database:?}\n{settings}");
    Settings::parse(&text, Path::new("shiftwork.toml")).unwrap()
}

/// One process of the service.
struct Process {
    dispatcher: Option<Dispatcher>,
    service: Service,
}

impl Process {
    fn open(database: &str, settings: &str) -> Self {
        Self {
            dispatcher: None,
            service: Service::open(parse(database, settings)).unwrap(),
        }
    }

    fn serve(database: &str, settings: &str) -> Self {
        let mut process = Self::open(database, settings);
        process.dispatch(Scope::Everything);
        process
    }

    fn dispatch(&mut self, scope: Scope) {
        self.dispatcher = Some(self.service.dispatch(scope).unwrap());
    }

    fn reload(&mut self, database: &str, settings: &str) {
        self.service = self.service.successor(parse(database, settings));
        self.service.publish(self.dispatcher.as_ref().unwrap());
    }

    fn check(&self, draft: Draft) -> Checked {
        draft
            .check(self.service.settings(), Timestamp::now())
            .unwrap()
    }

    fn send_all(&self, drafts: Vec<Draft>) -> Vec<MessageId> {
        let messages = drafts.into_iter().map(|it| self.check(it)).collect();
        let stored = self
            .service
            .intake()
            .submit(messages)
            .join()
            .unwrap()
            .unwrap();
        stored.iter().map(|it| it.id).collect()
    }

    fn send(&self, draft: Draft) -> MessageId {
        self.send_all(vec![draft])[0]
    }

    fn column<T: Column>(&self, select: &str) -> Vec<T> {
        let store = self.service.store();
        store
            .read(|tx| tx.query_map(select, params![], |row| row.get(0)))
            .unwrap()
    }

    fn count(&self, rows: &str) -> usize {
        self.column(&format!("SELECT count(*) FROM {rows}"))[0]
    }

    fn field<T: Column>(&self, id: MessageId, name: &str) -> T {
        self.column(&format!("SELECT {name} FROM sms_message WHERE id = {id}"))
            .remove(0)
    }

    fn status(&self, id: MessageId) -> Status {
        self.field::<String>(id, "status").parse().unwrap()
    }

    #[track_caller]
    fn wait_for(&self, id: MessageId, status: Status) {
        eventually(status.as_str(), || self.status(id) == status);
    }

    #[track_caller]
    fn wait_for_count(&self, count: usize, status: Status) {
        let rows = format!("sms_message WHERE status = '{status}'");
        eventually(&format!("{count} {status}"), || self.count(&rows) == count);
    }

    /// Holds the counts, the quotas and the outbox against the messages themselves.
    #[track_caller]
    fn audit(&self) {
        let stored = format!("sms_message WHERE {}", crate::schema::COMMITTED);
        let miscounted = format!(
            "(SELECT 1 FROM (
                  SELECT campaign, account, status, n FROM sms_count
                  UNION ALL SELECT coalesce(campaign, ''), coalesce(account, ''), status, -1
                  FROM {stored}
              ) both_sides GROUP BY campaign, account, status HAVING sum(n) <> 0) wrong"
        );
        assert_eq!(self.count(&miscounted), 0);
        let mischarged = format!(
            "(SELECT 1 FROM (
                  SELECT account, parts FROM sms_quota
                  UNION ALL SELECT account, -CASE WHEN finished_at IS NULL THEN parts ELSE (
                      SELECT count(DISTINCT part) FROM sms_parts WHERE message_id = sms_message.id
                  ) END FROM {stored} AND account IS NOT NULL
              ) both_sides GROUP BY account HAVING sum(parts) <> 0) wrong"
        );
        assert_eq!(self.count(&mischarged), 0);
        let unpaired = "(SELECT 1 FROM (
                SELECT id FROM outbox_items WHERE topic = '_sms'
                UNION ALL SELECT id FROM sms_message WHERE finished_at IS NULL
            ) both_sides GROUP BY id HAVING count(*) <> 2) wrong";
        assert_eq!(self.count(unpaired), 0);
    }
}

/// Every test ends with a graceful stop and an audit.
impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let rows = "SELECT id || ' ' || status || ' ' || coalesce(error, '') FROM sms_message
                        WHERE status <> 'delivered' LIMIT 30";
            eprintln!(
                "{:#?}\n{:#?}",
                self.column::<String>(rows),
                self.service.gateways()
            );
        } else {
            self.dispatcher = None;
            self.audit();
        }
    }
}
