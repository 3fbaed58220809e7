//! The uploads that this process holds.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Upload;
use crate::process::lock;

/// Room for the most rows that a file may have.
pub(crate) const MAX_SIZE: u64 = 1 << 30;
/// A further upload takes the place of the account's one that was looked at longest ago.
const FOR_EACH_ACCOUNT: usize = 8;
const KEPT: Duration = Duration::from_secs(3600);

/// In the order in which they were last looked at.
#[derive(Default)]
pub(crate) struct Uploads(Mutex<Vec<Registered>>);

struct Registered {
    id: String,
    used_at: Instant,
    upload: Arc<Upload>,
}

impl Uploads {
    pub(crate) fn add(
        &self,
        account: Option<String>,
        file_name: String,
        size: u64,
    ) -> Result<Arc<Upload>> {
        // Not a serial number, lest a page that outlives the process find another's file under it.
        let id = format!("{:032x}", fastrand::u128(..));
        let upload = Arc::new(Upload::new(id.clone(), account, file_name, size)?);
        let mut all = lock(&self.0);
        let own =
            Vec::from_iter((0..all.len()).filter(|&at| all[at].upload.account == upload.account));
        if own.len() >= FOR_EACH_ACCOUNT {
            all.remove(own[0]);
        }
        all.push(Registered {
            id,
            used_at: Instant::now(),
            upload: upload.clone(),
        });
        Ok(upload)
    }

    pub(crate) fn find(&self, id: &str) -> Option<Arc<Upload>> {
        let mut all = lock(&self.0);
        let at = all.iter().position(|entry| entry.id == id)?;
        all[at..].rotate_left(1);
        let entry = all.last_mut()?;
        entry.used_at = Instant::now();
        Some(entry.upload.clone())
    }

    /// Drops those that nobody has looked at for an hour. One that is being stored is finished first.
    pub(crate) fn drop_idle(&self) {
        lock(&self.0).retain(|entry| entry.used_at.elapsed() < KEPT);
    }
}
