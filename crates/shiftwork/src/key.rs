//! A task's key, with its type erased.

use std::any::Any;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use crate::panic;

/// It is hashed when it is made, so a table of keys runs no user code but `eq`.
#[derive(Clone)]
pub(crate) struct Key(Arc<Hashed<dyn AnyEq>>);

struct Hashed<K: ?Sized> {
    hash: u64,
    value: K,
}

trait AnyEq: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<K: Eq + Send + Sync + 'static> AnyEq for K {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl Key {
    pub(crate) fn new(value: impl Hash + Eq + Send + Sync + 'static) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let hash = HASHER.hash_one(&value);
        Self(Arc::new(Hashed { hash, value }))
    }
}

impl PartialEq for Key {
    /// Keys with the same hash whose comparison panics count as equal, which keeps their order.
    fn eq(&self, other: &Self) -> bool {
        let mut equal = self.0.hash == other.0.hash;
        if equal && !Arc::ptr_eq(&self.0, &other.0) {
            panic::contain(|| equal = self.0.value.equals(&other.0.value));
        }
        equal
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// For a table of [`Key`]s, whose hashes need no more mixing.
#[derive(Default)]
pub(crate) struct Prehashed(u64);

impl Hasher for Prehashed {
    fn write(&mut self, _bytes: &[u8]) {
        unreachable!("a key writes only its hash");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
