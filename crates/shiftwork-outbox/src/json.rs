//! Typed payloads, as JSON.

use serde::{Deserialize, Serialize};

use crate::dispatch::Delivery;
use crate::error::{Error, Result};
use crate::item::Item;

impl Item {
    /// Like [`new`](Self::new), with `value` as JSON for its payload. Fails as
    /// [`Invalid`](crate::ErrorKind::Invalid) if JSON cannot hold it.
    pub fn json<T: Serialize + ?Sized>(topic: impl Into<String>, value: &T) -> Result<Self> {
        let payload = serde_json::to_vec(value)
            .map_err(|cause| Error::invalid(format!("the payload cannot be JSON: {cause}")))?;
        Ok(Self::new(topic, payload))
    }
}

impl Delivery {
    /// Decodes the payload, or fails as [`Invalid`](crate::ErrorKind::Invalid). That error converts
    /// to [`Outcome::Failed`](crate::Outcome::Failed), which ends the item with the cause.
    ///
    /// ```
    /// use shiftwork_outbox::{Delivery, Outcome};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Welcome {
    ///     to: String,
    /// }
    ///
    /// fn send(delivery: &Delivery) -> Outcome {
    ///     let welcome: Welcome = match delivery.json() {
    ///         Ok(welcome) => welcome,
    ///         Err(error) => return error.into(),
    ///     };
    ///     println!("writing to {}", welcome.to);
    ///     Outcome::Done
    /// }
    ///
    /// assert_eq!(send(&Delivery::for_test(r#"{"to": "ada@example.com"}"#)), Outcome::Done);
    /// assert!(matches!(send(&Delivery::for_test("{}")), Outcome::Failed(why) if why.contains("`to`")));
    /// ```
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(self.payload())
            .map_err(|cause| Error::invalid(format!("the payload does not decode: {cause}")))
    }
}
