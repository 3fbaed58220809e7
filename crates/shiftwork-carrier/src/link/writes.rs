//! Ties each answer, however late, to the write that it is for.
//!
//! A late reply and the news that its call timed out travel by different threads, so either may
//! come first. Whichever does gives the submission's one `Answer`.

use std::collections::BTreeMap;

use super::event::Event;
use crate::message::Outcome;

/// Beyond this many, the oldest write that was given up is forgotten, and stays unknown.
const REMEMBERED: usize = 65_536;

/// The writes that may still be answered, by an id that only grows.
pub(super) struct Writes<Id>(BTreeMap<Id, Write>);

struct Write {
    tag: u64,
    given_up: bool,
}

impl<Id: Ord> Writes<Id> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn open(&mut self, id: Id, tag: u64) {
        if self.0.len() >= REMEMBERED
            && let Some(oldest) = self.0.first_entry().filter(|oldest| oldest.get().given_up)
        {
            oldest.remove();
        }
        self.0.insert(
            id,
            Write {
                tag,
                given_up: false,
            },
        );
    }

    /// Nothing more will be heard of this write.
    pub(super) fn close(&mut self, id: &Id, outcome: Outcome) -> Option<Event> {
        match (self.0.remove(id)?, outcome) {
            (
                Write {
                    tag,
                    given_up: false,
                },
                outcome,
            ) => Some(Event::Answer { tag, outcome }),
            (_, Outcome::Unknown(_)) => None,
            (Write { tag, .. }, outcome) => Some(Event::LateAnswer { tag, outcome }),
        }
    }

    /// The wait is over, but an answer may yet come.
    pub(super) fn give_up(&mut self, id: &Id, why: String) -> Option<Event> {
        let write = self.0.get_mut(id)?;
        write.given_up = true;
        Some(Event::Answer {
            tag: write.tag,
            outcome: Outcome::Unknown(why),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_reply_that_overtakes_its_timeout_is_the_only_answer() {
        let mut writes = Writes::new();
        writes.open(1, 70);
        let first = writes.close(&1, Outcome::NotSent);
        assert!(matches!(
            first,
            Some(Event::Answer {
                tag: 70,
                outcome: Outcome::NotSent
            })
        ));
        assert!(writes.give_up(&1, String::new()).is_none());
    }

    #[test]
    fn only_writes_that_were_given_up_are_forgotten() {
        let mut writes = Writes::new();
        writes.open(0, 0);
        writes.give_up(&0, String::new());
        for id in 1..=REMEMBERED + 5 {
            writes.open(id, id as u64);
        }
        assert!(writes.close(&0, Outcome::NotSent).is_none());
        assert!(matches!(
            writes.close(&1, Outcome::NotSent),
            Some(Event::Answer { tag: 1, .. })
        ));
    }
}
