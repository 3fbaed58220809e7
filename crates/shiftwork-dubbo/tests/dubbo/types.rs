//! serde and TLS, against real providers of both versions.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use shiftwork_dubbo::{Client, java};

use crate::programs::{NEW, OLD, Program};
use crate::support::PATIENCE;

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(rename = "interop.Types$Order", rename_all = "camelCase")]
struct Order {
    id: u64,
    count: i16,
    share: f32,
    note: Option<String>,
    state: State,
    payment: Payment,
    signature: Vec<u8>,
    nothing: Vec<u8>,
    items: Vec<i64>,
    counts: BTreeMap<State, i32>,
    total: java::BigDecimal,
    huge: java::BigInteger,
    zero: i128,
    key: java::Uuid,
    created: SystemTime,
    changed: java::Date,
    instant: java::Instant<jiff::Timestamp>,
    day: java::LocalDate<jiff::civil::Date>,
    time: java::LocalTime,
    day_and_time: java::LocalDateTime<jiff::civil::DateTime>,
    with_offset: java::OffsetDateTime,
    time_with_offset: java::OffsetTime,
    zoned: java::ZonedDateTime,
    duration: Duration,
    period: java::Period,
    year: java::Year,
    month: java::YearMonth,
    birthday: java::MonthDay,
    zone: java::ZoneId,
    offset: java::ZoneOffset,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[serde(rename = "interop.Types$State", rename_all = "UPPERCASE")]
enum State {
    New,
    Paid,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
enum Payment {
    #[serde(rename = "interop.Types$Card")]
    Card { reference: String },
}

const KEY: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

fn sample() -> Order {
    Order {
        id: 7,
        count: 3,
        share: 0.25,
        note: None,
        state: State::Paid,
        payment: Payment::Card {
            reference: "4242".into(),
        },
        signature: vec![1, 255],
        nothing: vec![],
        items: vec![1, 1 << 40],
        counts: [(State::New, 2)].into(),
        total: java::BigDecimal("19.90".into()),
        huge: java::BigInteger("-123456789012345678901234567890123456789012345".into()),
        zero: 0,
        key: java::Uuid(KEY.into()),
        created: SystemTime::UNIX_EPOCH + Duration::from_millis(1_709_201_730_123),
        changed: java::Date(1_709_201_730_456),
        instant: java::Instant("1969-12-31T23:59:58.25Z".parse().unwrap()),
        day: java::LocalDate(jiff::civil::date(2024, 2, 29)),
        time: java::LocalTime("10:15:30.000000001".into()),
        day_and_time: java::LocalDateTime(jiff::civil::datetime(9999, 12, 31, 23, 59, 59, 0)),
        with_offset: java::OffsetDateTime("2024-02-29T10:15:30-03:30".into()),
        time_with_offset: java::OffsetTime("10:15:30+08:00".into()),
        zoned: java::ZonedDateTime("2024-02-29T10:15:30+08:00[Asia/Shanghai]".into()),
        duration: Duration::from_millis(5_400_500),
        period: java::Period("P1Y-2M3D".into()),
        year: java::Year(2024),
        month: java::YearMonth("2024-02".into()),
        birthday: java::MonthDay("--02-29".into()),
        zone: java::ZoneId("Europe/Paris".into()),
        offset: java::ZoneOffset("+05:45".into()),
    }
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn java_and_rust_agree_on_every_type() {
    for version in [NEW, OLD] {
        let provider = Program::start(version, &["Member"]);
        let client = Client::connect(provider.address()).unwrap();
        let types = client.service("interop.Types").timeout(PATIENCE);
        assert_eq!(types.invoke::<Order>("sample", &[], ()).unwrap(), sample());

        let order = Order { id: 8, ..sample() };
        let differences: Vec<String> = types
            .invoke("differences", &["interop.Types$Order"], (order,))
            .unwrap();
        assert_eq!(differences, ["id=[8]"], "{version}");

        let parameters = [
            "java.math.BigDecimal",
            "java.math.BigInteger",
            "java.util.UUID",
            "java.time.LocalDate",
            "java.util.Date",
            "java.lang.Long",
        ];
        let arguments = (
            "0.10",
            u32::MAX,
            KEY,
            jiff::civil::date(2024, 2, 29),
            "1970-01-01T01:00:01+01:00",
            7,
        );
        let described: String = types.invoke("describe", &parameters, arguments).unwrap();
        assert_eq!(
            described,
            format!("[0.10, 4294967296, {KEY}, 2024-02-29, 1000, 7]")
        );
    }
}

#[test]
#[cfg(feature = "tls")]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn a_cluster_speaks_tls_to_a_provider_that_it_trusts() {
    use shiftwork_dubbo::Cluster;
    use shiftwork_dubbo::call::Tls;

    let identity = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (own, stranger, folder) = (identity(), identity(), tempfile::tempdir().unwrap());
    let files = [
        ("certificate", own.cert.pem()),
        ("key", own.signing_key.serialize_pem()),
    ];
    let [certificate, key] = files.map(|(name, pem)| {
        let path = folder.path().join(name);
        std::fs::write(&path, pem).unwrap();
        format!("{name}={}", path.display())
    });
    for version in [NEW, OLD] {
        let provider = Program::start(version, &["Member", &certificate, &key]);
        let call = |trusted: &rcgen::Certificate| {
            let builder = Cluster::builder().connections(|it| it.connect_timeout(PATIENCE));
            let builder = builder.tls(Tls::with_roots(trusted.pem().as_bytes()).unwrap());
            let cluster = builder.direct([provider.address() + "?ssl-enabled=true"])?;
            let types = cluster.service("interop.Types").timeout(PATIENCE);
            types.invoke::<Order>("sample", &[], ())
        };
        assert_eq!(call(&own.cert).unwrap(), sample());
        let error = call(&stranger.cert).unwrap_err();
        assert!(error.to_string().contains("certificate"), "{error}");
    }
}
