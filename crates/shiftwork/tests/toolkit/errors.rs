//! What the types promise to the compiler.

use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

use shiftwork::task::Canceller;
use shiftwork::*;

#[test]
fn every_error_goes_into_anyhow_whatever_it_carries() {
    fn message(step: impl FnOnce() -> anyhow::Result<()>) -> String {
        step().unwrap_err().to_string()
    }

    let pool = Pool::single();
    let panicked = pool.submit(|| std::panic::panic_any(Cell::new(7))).unwrap();
    pool.terminate();
    let (numbers, locals) = (Queue::bounded(0), Queue::bounded(0));
    let not_sync = Cell::new(7);

    assert!(message(|| Ok(pool.execute(move || not_sync.set(8))?)).contains("shutdown"));
    assert!(message(|| Ok(panicked.join()?)).contains("panicked"));
    assert!(message(|| Ok(numbers.try_put(7)?)).contains("full"));
    assert!(
        message(|| Ok(locals.try_put(Rc::new(7)).map_err(PutError::without_item)?))
            .contains("full")
    );
    assert!(message(|| Ok(numbers.try_take().map(drop)?)).contains("empty"));
    assert!(message(|| Ok(pool.resize(0..=0)?)).contains("at least one thread"));
}

#[test]
fn an_error_does_not_print_what_it_carries() {
    let error = Queue::bounded(0).try_put("secret").unwrap_err();
    assert!(!format!("{error} {error:?}").contains("secret"));
}

const _: () = {
    const fn shared<T: Clone + Send + Sync + Debug + UnwindSafe + RefUnwindSafe>() {}
    const fn owned<T: Send + Sync + Debug>() {}
    const fn executor<T: Executor>() {}

    /// It is `Send`, and nothing more.
    struct Item(#[expect(dead_code)] Cell<u8>);

    shared::<(
        Queue<Item>,
        Producer<Item>,
        Consumer<Item>,
        DelayQueue<Item>,
        PriorityQueue<Cell<u8>>,
    )>();
    shared::<(
        PoolHandle,
        TimerHandle,
        InboxHandle,
        PlatformHandle,
        Canceller,
        Alarm,
    )>();
    owned::<(Pool, Timer, Inbox, Platform, queue::IntoIter<Item>)>();
    owned::<(Task<Item>, task::Promise<Item>, task::Completions<u8>)>();
    executor::<Pool>();
    executor::<Inbox>();
    executor::<Platform>();
    executor::<PoolHandle>();
    executor::<InboxHandle>();
    executor::<PlatformHandle>();
    executor::<std::sync::Arc<dyn Executor>>();
};
