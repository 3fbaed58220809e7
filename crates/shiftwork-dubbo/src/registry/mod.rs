//! The registries that Dubbo's providers announce themselves in. Only their interface-level
//! registrations are read, and the consumer does not register itself.

#[cfg(any(feature = "zookeeper", feature = "nacos"))]
mod client;
#[cfg(feature = "nacos")]
mod nacos;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::sync::Arc;

use crate::cluster::directory::Directory;
use crate::url::Url;

pub(crate) fn open(url: &str) -> Result<Arc<dyn Directory>, String> {
    let url = Url::parse(url);
    match url.scheme.as_deref() {
        #[cfg(feature = "zookeeper")]
        Some("zookeeper") => zookeeper::open(&url),
        #[cfg(feature = "nacos")]
        Some("nacos") => nacos::open(&url),
        Some(name) if ["zookeeper", "nacos"].contains(&name) => Err(format!(
            "a {name}:// registry needs the feature `{name}` of shiftwork-dubbo"
        )),
        _ => Err("a registry's URL starts with zookeeper:// or nacos://".to_owned()),
    }
}
