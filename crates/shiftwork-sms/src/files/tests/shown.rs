//! Numbers, dates and times in a workbook's formats.

use super::*;

/// Each case is a cell's stored value, its format, and what is sent, or the start of a cause.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    let mut sheet = String::from("to|v");
    for (style, (value, ..)) in cases.iter().enumerate() {
        sheet += &format!("\n+13800138000|#{value}@{style}");
    }
    let formats = Vec::from_iter(cases.iter().map(|case| case.1));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, workbook_with(&[("S", &sheet)], &formats)).unwrap();
    let (mut cases, mut wrong) = (cases.iter(), Vec::new());
    let compare = |row: Row| {
        let case = cases.next().unwrap();
        let is_right = match &row.text {
            Ok(text) => text == case.2,
            Err(cause) => cause.starts_with(case.2),
        };
        if !is_right {
            wrong.push(format!("{case:?} gave {:?}", row.text));
        }
        Ok(())
    };
    read(file.path(), &with_text("{v}"), compare).unwrap();
    assert!(wrong.is_empty() && cases.next().is_none(), "{wrong:#?}");
}

#[test]
fn a_number_is_rounded_at_15_digits_and_half_away_from_zero() {
    check(&[
        ("1.005", "0.00", "1.01"),
        ("652.685", "0.00", "652.69"),
        ("2087.0249999999996", "0.00", "2087.03"),
        ("2087.02499999999", "0.00", "2087.02"),
        ("0.285", "0%", "29%"),
        ("0.01005", "=10", "1.01%"),
        ("-1.005", "0.00", "-1.01"),
        ("-2.5", "0", "-3"),
        ("999.995", "#,##0.00", "1,000.00"),
        ("1500", "#,##0,\"K\"", "2K"),
        ("1005000", "0.00,,\" M\"", "1.01 M"),
        ("123456789012.345", "0.000000", "123456789012.345000"),
        ("0.123456789012345", "0.000000000000", "0.123456789012"),
        ("1E-300", "0.00", "0.00"),
        ("0", "0.00%", "0.00%"),
        ("1234.565", "=7", "1,234.57"),
    ]);
}

#[test]
fn a_number_keeps_the_rest_of_its_format() {
    const ACCOUNTING: &str = "_ \"¥\"* #,##0.00_ ;_ \"¥\"* \\-#,##0.00_ ;_ \"¥\"* \"-\"??_ ;_ @_ ";
    check(&[
        ("1234.565", ACCOUNTING, "¥1,234.57"),
        ("-1.005", ACCOUNTING, "¥-1.01"),
        ("0.001", ACCOUNTING, "¥0.00"),
        ("0", ACCOUNTING, "¥-"),
        ("-1.005", "=40", "(1.01)"),
        ("-0.001", "0.00", "0.00"),
        ("-1.005", "\"$\"0.00", "-$1.01"),
        ("-1.005", "0.00;@", "-1.01"),
        ("1.005", "#,##0.00\\ [$€-407]", "1.01 €"),
        ("12.5", "0\"元\"", "13元"),
        ("1.5", "0.0#", "1.5"),
        ("0.505", "#.00", ".51"),
        ("12.505", ".00", "12.51"),
        ("-1.05", "[>=1000]0,\"K\";0.0", "-1.1"),
        ("-1.05", "[<0]\"owes \"0.0;0.0", "owes 1.1"),
        ("13800138000", "000\\-0000\\-0000", "138-0013-8000"),
        (
            "2025550123",
            "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####",
            "(202) 555-0123",
        ),
        ("1.5", "# ?/?", "1 1/2"),
    ]);
}

#[test]
fn a_date_or_time_has_the_fields_of_its_format() {
    const MOMENT: &str = "43831.0423726852";
    check(&[
        (MOMENT, "=14", "2020-01-01"),
        (MOMENT, "d/m/yy;@", "2020-01-01"),
        (MOMENT, "h:mm:ss", "01:01:01"),
        (MOMENT, "=20", "01:01"),
        (MOMENT, "=22", "2020-01-01 01:01"),
        (
            MOMENT,
            "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy",
            "2020-01-01",
        ),
        (MOMENT, "[$-F400]h:mm:ss\\ AM/PM", "01:01:01"),
        ("46381.5", "mmm\\-yy", "2026-12"),
        ("46381.5", "m\"月\"d\"日\"", "12-25"),
        (
            "46381.5",
            "[DBNum1][$-804]yyyy\"年\"m\"月\"d\"日\";@",
            "2026-12-25",
        ),
        ("46381.5", "yyyy/m/d\\ aaaa", "2026-12-25"),
        ("46381.5", "[$-411]ggge\"年\"m\"月\"d\"日\"", "2026-12-25"),
        ("46381.75", "上午/下午h\"时\"mm\"分\"", "18:00"),
        ("46381.5", "=31", "2026-12-25"),
        ("46381.5", "=58", "12-25"),
        ("0.75", "=55", "18:00"),
        ("46381", "yyyy-mm-dd hh:mm:ss", "2026-12-25 00:00:00"),
        ("0.0423726852", "mm:ss", "01:01"),
        ("1", "=14", "1900-01-01"),
        ("46381", "dddd", "v: the cell shows a day's"),
        ("46381", "aaaa", "v: the cell shows a day's"),
        ("-1", "=14", "v: the cell has a date's format"),
        ("13800138000", "=14", "v: the cell has a date's format"),
    ]);
}

#[test]
fn seconds_are_rounded_and_the_fields_above_them_are_cut() {
    check(&[
        // 10:00:00.4, 10:00:00.5, 10:00:45 and 23:59:59.7.
        ("46381.41667129630", "h:mm:ss", "10:00:00"),
        ("46381.41667245370", "h:mm:ss", "10:00:01"),
        ("46381.41667129630", "h:mm:ss.0", "10:00:00.4"),
        ("46381.4171875", "h:mm", "10:00"),
        (
            "46381.99999652778",
            "yyyy-mm-dd h:mm:ss",
            "2026-12-26 00:00:00",
        ),
        ("46381.99", "yyyy-mm-dd", "2026-12-25"),
    ]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn half_a_cent_always_goes_up(amounts in prop::collection::vec(0..10_u64.pow(12), 50)) {
        let written = |cents| format!("{}.{:02}", cents / 100, cents % 100);
        let texts = Vec::from_iter(amounts.iter().map(|it| (written(*it) + "5", written(it + 1))));
        check(&Vec::from_iter(texts.iter().map(|(value, shown)| (&**value, "0.00", &**shown))));
    }
}
