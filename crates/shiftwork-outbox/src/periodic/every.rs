//! The outbox's methods for periodic items.

use shiftwork::timer::Cron;

use super::series::Series;
use crate::error::Result;
use crate::item::Item;
use crate::outbox::Outbox;

/// What becomes of a periodic item's occurrences that passed while no node was up (feature `cron`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenMissed {
    /// The first node that is back enqueues one item for all of them.
    #[default]
    MakeUpOnce,
    /// They are left out.
    Skip,
}

impl Outbox {
    /// Enqueues `item` at each of `cron`'s times, once however many nodes ask for it under this
    /// `name` (feature `cron`). What was missed while none was up is made up once.
    ///
    /// Call it whenever your program starts. It lasts for as long as this outbox, a clone or a
    /// dispatcher of it does. A second call with the name takes the place of the first.
    ///
    /// An occurrence has the key `NAME@SECONDS`, with its Unix time. If `item` has a key, that
    /// stands for the name, and if it also [replaces](Item::replace), all occurrences have just that
    /// key. A name or key has up to 200 bytes.
    ///
    /// ```
    /// use shiftwork_outbox::{Cron, Item, Outbox};
    ///
    /// # let scratch = shiftwork_store::testing::Scratch::sqlite();
    /// # let outbox = Outbox::open(scratch.location())?;
    /// let mornings = Cron::new("0 8 * * MON-FRI", "Europe/Berlin")?;
    /// outbox.every("digest", mornings, Item::new("email", "digest"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn every(&self, name: impl Into<String>, cron: Cron, item: Item) -> Result<()> {
        self.every_with(name, cron, item, WhenMissed::default())
    }

    /// Like [`every`](Self::every), with a choice of what becomes of missed occurrences.
    pub fn every_with(
        &self,
        name: impl Into<String>,
        cron: Cron,
        item: Item,
        when_missed: WhenMissed,
    ) -> Result<()> {
        let makes_up = when_missed == WhenMissed::MakeUpOnce;
        let series = Series::new(name.into(), cron, item, makes_up)?;
        self.scheduler.add(&self.store, series)
    }
}
