//! Wrappers that say which class of the JDK a field is. Needs the feature `serde`.
//!
//! Each holds text by default, or any type that serializes as that text, such as those of `jiff`,
//! `chrono`, `uuid` and `rust_decimal`.
//!
//! ```
//! use shiftwork_dubbo::java::{BigDecimal, LocalDate};
//! use shiftwork_dubbo::{from_value, to_value};
//!
//! #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
//! #[serde(rename = "com.example.Invoice")]
//! struct Invoice {
//!     total: BigDecimal,
//!     due: LocalDate<jiff::civil::Date>,
//! }
//!
//! let invoice = Invoice { total: BigDecimal("19.90".into()), due: LocalDate(jiff::civil::date(2024, 2, 29)) };
//! let value = to_value(&invoice)?;
//! assert_eq!(value["due"]["month"].as_i32(), Some(2));
//! assert_eq!(from_value::<Invoice>(&value)?, invoice);
//! # Ok::<(), shiftwork_dubbo::Error>(())
//! ```
//!
//! Only a field that is sent needs one. A result is read into the inner type as well, and an argument
//! is converted by its parameter's type.

use serde::{Deserialize, Serialize};

macro_rules! wrappers {
    ($($name:ident($inner:ty) = $class:literal, $form:literal;)*) => {$(
        #[doc = concat!("A `", $class, "`, as ", $form, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename = $class)]
        pub struct $name<T = $inner>(pub T);
    )*};
}

wrappers! {
    BigDecimal(String) = "java.math.BigDecimal", "`19.90` or a number";
    BigInteger(String) = "java.math.BigInteger", "up to 10,000 digits or an integer";
    Uuid(String) = "java.util.UUID", "`67e55044-10b1-426f-9247-bb680e5fe0c8`";
    Date(i64) = "java.util.Date", "milliseconds since 1970 or `2024-02-29T10:15:30Z`";
    Instant(String) = "java.time.Instant", "`2024-02-29T10:15:30Z`";
    LocalDate(String) = "java.time.LocalDate", "`2024-02-29`";
    LocalTime(String) = "java.time.LocalTime", "`10:15:30.5`";
    LocalDateTime(String) = "java.time.LocalDateTime", "`2024-02-29T10:15:30`";
    OffsetDateTime(String) = "java.time.OffsetDateTime", "`2024-02-29T10:15:30+08:00`";
    OffsetTime(String) = "java.time.OffsetTime", "`10:15:30+08:00`";
    ZonedDateTime(String) = "java.time.ZonedDateTime", "`2024-02-29T10:15:30+08:00[Asia/Shanghai]`";
    Duration(String) = "java.time.Duration", "`PT1H30M`";
    Period(String) = "java.time.Period", "`P1Y2M3D`";
    Year(i32) = "java.time.Year", "a number";
    YearMonth(String) = "java.time.YearMonth", "`2024-02`";
    MonthDay(String) = "java.time.MonthDay", "`--02-29`";
    ZoneId(String) = "java.time.ZoneId", "`Asia/Shanghai`";
    ZoneOffset(String) = "java.time.ZoneOffset", "`+08:00`";
}
