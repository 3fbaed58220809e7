//! Tells a repeated request from another message under the same key, for `strict_keys`.

use ring::digest::{SHA256, digest};

use super::Draft;
use crate::settings::Settings;

/// What a request asked for.
#[derive(Clone)]
pub(crate) struct Fingerprint {
    /// The recipient's key, so that two ways to write a number do not differ.
    pub(crate) handset: String,
    /// As it goes out. Empty once erased.
    pub(crate) text: String,
    /// Of the other fields as they were given, since the stored ones change: a text is signed and
    /// may be erased, and a time may be moved. A message stored without `strict_keys` has none.
    pub(crate) digest: Option<i64>,
}

impl Fingerprint {
    /// `None` if the draft will not be compared with any other.
    pub(crate) fn of(draft: &Draft, settings: &Settings) -> Option<Self> {
        if !settings.strict_keys || draft.key.is_none() {
            return None;
        }
        let text = digest(&SHA256, draft.text.as_bytes());
        // An erased login code could be found again by trying every one against a whole digest.
        let text = match settings.priority(draft.priority).erase_text {
            true => &text.as_ref()[..1],
            false => text.as_ref(),
        };
        // Digests are stored, so this form must not change.
        let mut fields = serde_json::json!([
            text,
            draft.from,
            draft.priority.as_str(),
            draft.send_at.map(|at| at.as_millisecond()),
            draft.expires_at.map(|at| at.as_millisecond()),
            draft.campaign,
            draft.reference,
        ]);
        if let Some(fields) = fields.as_array_mut().filter(|_| draft.flash) {
            fields.push("flash".into());
        }
        if let Some((fields, url)) = fields.as_array_mut().zip(draft.callback_url.as_ref()) {
            fields.push(url.as_str().into());
        }
        let whole = digest(&SHA256, fields.to_string().as_bytes());
        let to = settings.numbering.parse(&draft.to);
        let account = settings.account(draft.owner.as_deref());
        Some(Self {
            handset: to.map_or_else(|_| draft.to.clone(), |to| to.handset().to_owned()),
            text: settings.compose(&draft.text, draft.priority, account),
            digest: (whole.as_ref().first_chunk().copied()).map(i64::from_be_bytes),
        })
    }

    /// Whether this asks for the same message as `first` did.
    pub(crate) fn repeats(&self, first: &Self) -> bool {
        self.handset == first.handset
            && match first.digest {
                Some(_) => self.digest == first.digest,
                None => first.text.is_empty() || self.text == first.text,
            }
    }
}
