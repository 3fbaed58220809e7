//! Orders come in on two queues. Each customer's are charged in order, at no more than the payment
//! provider's rate, and then stored. A report runs every night, and a stop loses nothing.
//!
//! `cargo test -p shiftwork --example order_pipeline` runs days of it in virtual time.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shiftwork::queue::Select;
use shiftwork::sync::RateLimiter;
use shiftwork::timer::Cron;
use shiftwork::{Platform, Producer, Queue, Stragglers, time};

struct Order {
    customer: u32,
    number: u32,
}

/// Stands in for a database.
#[derive(Default)]
struct Database {
    /// Each with the time at which it was charged.
    orders: Vec<(Order, Instant)>,
    /// How many orders each night's report counted.
    reports: Vec<usize>,
}

struct Shop {
    urgent: Producer<Order>,
    normal: Producer<Order>,
    platform: Platform,
}

impl Shop {
    fn open(database: &Arc<Mutex<Database>>) -> Result<Self, Box<dyn Error>> {
        let platform = Platform::new();
        let intake = platform.pool("intake", |pool| pool.threads(1..=1))?;
        let charging = platform.pool("charge", |pool| pool.threads(8..=8).queue_capacity(16))?;
        let storing = platform.pool("store", |pool| pool.threads(1..=1))?;
        let provider = RateLimiter::new(100, Duration::from_secs(1));
        let (urgent, urgent_orders) = Queue::<Order>::bounded(100).split();
        let (normal, normal_orders) = Queue::<Order>::bounded(1000).split();

        let orders = database.clone();
        intake.execute(move || {
            while let Ok(order) = Select::new()
                .biased()
                .until_all_closed()
                .take(&urgent_orders, |order| order)
                .take(&normal_orders, |order| order)
                .wait()
            {
                let (provider, storing, orders) =
                    (provider.clone(), storing.clone(), orders.clone());
                let charge = charging.task().key(order.customer).execute(move || {
                    provider.acquire();
                    let charged = (order, time::now());
                    time::sleep(Duration::from_millis(30));
                    let store =
                        storing.execute(move || orders.lock().unwrap().orders.push(charged));
                    store.expect("a drain keeps the pools open");
                });
                charge.expect("a drain keeps the pools open");
            }
        })?;

        let reports = database.clone();
        let nightly = Cron::new("0 2 * * *", "Asia/Shanghai")?;
        platform.timer().cron(nightly, move || {
            let mut database = reports.lock().unwrap();
            let count = database.orders.len();
            database.reports.push(count);
        })?;

        Ok(Self {
            urgent,
            normal,
            platform,
        })
    }

    /// Dropping the producers closes the queues, which ends the loop above once they are empty.
    fn close(self) -> Result<(), Stragglers> {
        drop((self.urgent, self.normal));
        self.platform.drain(Duration::from_secs(60))
    }
}

/// The orders of ten customers, in turn.
fn orders(count: u32) -> impl Iterator<Item = Order> {
    (0..count).map(|number| Order {
        customer: number % 10,
        number,
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let (database, opened) = (Arc::default(), time::now());
    let shop = Shop::open(&database)?;
    shop.normal.put_batch(orders(40))?;
    shop.urgent.put(Order {
        customer: 99,
        number: 1000,
    })?;
    shop.close()?;

    for (Order { customer, number }, charged) in &database.lock().unwrap().orders {
        let after = *charged - opened;
        println!("order {number} of customer {customer}, charged after {after:.0?}");
    }
    Ok(())
}

#[test]
fn a_stop_under_load_stores_every_order_in_order_and_at_the_rate() {
    const DAY: Duration = Duration::from_secs(24 * 3600);

    shiftwork::sim::run(|| {
        shiftwork::sim::set_system_time(std::time::UNIX_EPOCH + 20_000 * DAY);
        let database = Arc::default();
        let shop = Shop::open(&database).unwrap();
        time::sleep(2 * DAY);
        shop.normal.put_batch(orders(500)).unwrap();
        let (customer, number) = (99, 1000);
        shop.urgent.put(Order { customer, number }).unwrap();
        shop.close().unwrap();

        let Database { orders, reports } = &*database.lock().unwrap();
        assert_eq!((orders.len(), &reports[..]), (501, &[0, 0][..]));
        for customer in 0..10 {
            let own = orders
                .iter()
                .filter(|(order, _)| order.customer == customer);
            assert!(own.map(|(order, _)| order.number).is_sorted());
        }
        let gaps = orders.windows(2).map(|pair| pair[1].1 - pair[0].1);
        assert_eq!(gaps.min(), Some(Duration::from_millis(10)));
        let urgent = orders.iter().position(|(order, _)| order.customer == 99);
        assert!(
            urgent.unwrap() < 30,
            "it passes all that are still in the other queue"
        );
    });
}
