mod shown;

use std::io::{Cursor, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::write::SimpleFileOptions;

use super::*;
use crate::recipient::Recipient;

const CLEAN: [&str; 2] = ["13800138000 Hi, \"Ann\"", "13800138001 你好"];

/// Each row as `number text` or `line N: cause`, or the fault of the whole file.
fn rows(name: &str, bytes: impl AsRef<[u8]>, options: &Options) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let mut rows = Vec::new();
    let read = read(&path, options, |Row { line, to, text, .. }| {
        let number = Recipient::parse(&to, None).map_err(|error| error.to_string());
        let row = text.and_then(|text| Ok(format!("{} {text}", number?)));
        rows.push(row.unwrap_or_else(|cause| format!("line {line}: {cause}")));
        Ok(())
    });
    read.map(|()| rows).map_err(|error| format!("{error:#}"))
}

fn csv(text: &str) -> Result<Vec<String>, String> {
    rows("a.csv", text, &Options::default())
}

fn with_text(template: &str) -> Options {
    Options {
        template: Some(template.parse().unwrap()),
        ..Options::default()
    }
}

#[track_caller]
fn assert_refused(result: Result<Vec<String>, String>, causes: &[&str]) {
    let message = result.unwrap_err();
    assert!(
        causes.iter().all(|cause| message.contains(cause)),
        "{message}"
    );
}

#[track_caller]
fn assert_rows_begin(result: Result<Vec<String>, String>, beginnings: &[&str]) {
    let rows = result.unwrap();
    assert_eq!(rows.len(), beginnings.len(), "{rows:?}");
    assert!(
        rows.iter()
            .zip(beginnings)
            .all(|(row, start)| row.starts_with(start)),
        "{rows:?}"
    );
}

#[test]
fn every_way_to_save_a_table_gives_the_clean_rows() {
    let clean = "to,text\n13800138000,\"Hi, \"\"Ann\"\"\"\n13800138001,你好\n";
    for text in [
        clean,
        clean.trim_end(),
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &clean.replace('\n', "\n\n  \n,\n"),
        &clean.replace('\n', ",\n"),
        &clean.replace("to,text", " Mobile , MESSAGE "),
        &clean.replace("to,text", "Phone Number,Text"),
        &clean.replace("to,text", "手机号,内容"),
        &clean.replace("to,text", "\"phone\",\"content\""),
        &clean
            .replace("0,", "0 , ")
            .replace("13800138001", "１３８-0013 8001"),
        &format!("\u{FEFF}{clean}"),
        &format!("\"Spring\" sale; all customers\nPhone,010-12345678\nMade,2026-12-25\n\n{clean}"),
        "sep=;\nto;text\n13800138000;Hi, \"Ann\"\n13800138001;你好",
        "to\ttext\n13800138000\tHi, \"Ann\"\n13800138001\t你好",
        "to|text\n13800138000|Hi, \"Ann\"\n13800138001|你好",
        "手机号，内容\n13800138000，Hi, \"Ann\"\n13800138001，你好",
        ";text;city, state;to\n0;Hi, \"Ann\";;13800138000.0\n1;你好;x;13800138001.0",
        "{\"to\": \"13800138000\", \"text\": \"Hi, \\\"Ann\\\"\"}\n\n{\"Text\": \"你好\", \"to\": 13800138001, \"tags\": []}",
    ] {
        assert_eq!(csv(text).unwrap(), CLEAN, "{text}");
    }
}

#[test]
fn text_is_utf8_or_what_its_mark_or_the_flag_says() {
    let text = "to;text\r\n13800138000;Hi, \"Ann\"\r\n13800138001;你好\r\n";
    let units = || "\u{FEFF}".encode_utf16().chain(text.encode_utf16());
    let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
    let gbk = encoding_rs::GBK.encode(text).0;
    let flagged = Options {
        encoding: Some(encoding_rs::GBK),
        ..Options::default()
    };

    assert_eq!(rows("a.txt", &little, &Options::default()).unwrap(), CLEAN);
    assert_eq!(rows("a.txt", &big, &flagged).unwrap(), CLEAN);
    assert_eq!(
        rows("a.csv", format!("\u{FEFF}{text}"), &flagged).unwrap(),
        CLEAN
    );
    assert_eq!(rows("a.csv", &gbk, &flagged).unwrap(), CLEAN);
    assert_refused(
        rows("a.csv", &gbk, &Options::default()),
        &["line 3", "--encoding"],
    );
    assert_refused(
        rows("a.csv", &little[2..], &Options::default()),
        &["line 1", "--encoding"],
    );
}

#[test]
fn lines_are_counted_as_an_editor_counts_them() {
    let text = "Title\r\n\r\nto,text\r\n13800138000,\"one\r\ntwo\"\r\n\r\n1.38E+10,three\r\n";
    assert_rows_begin(
        csv(text),
        &["13800138000 one\ntwo", "line 7: a spreadsheet has rounded"],
    );
}

#[test]
fn an_unquoted_separator_never_cuts_a_text_short() {
    for text in [
        "to,text\n13800138000,Hi, Ann",
        "to,text,\n13800138000,Hi, Ann",
        "to,text,note\n13800138000,Hi, Ann,",
    ] {
        assert_rows_begin(csv(text), &["line 2: there are more cells"]);
    }
}

#[test]
fn a_stray_quote_never_swallows_other_rows() {
    let open = "to,text\n13800138000,\"Hi\n13800138001,Bye\n";
    assert_refused(csv(open), &["line 2", "never closed"]);
    assert_refused(
        csv(&format!("{open}13800138002,\"Ho\"\n")),
        &["line 2", "line 4"],
    );
    let one_row = "to,text\n13800138000,\"Big\" sale\n13800138001,5\" disks";
    assert_rows_begin(
        csv(one_row),
        &["line 2: text follows", "13800138001 5\" disks"],
    );
}

#[test]
fn a_row_of_totals_is_not_texted() {
    let text = "name,to\nAnn,13800138000\nAnn,13800138000\nTotal,27600276000";
    assert_rows_begin(
        rows("a.csv", text, &with_text("Hi")),
        &["138", "138", "line 4: this is a total"],
    );
}

#[test]
fn a_header_that_leaves_doubt_is_refused() {
    for (text, causes) in [
        (
            "phone,mobile,text\n13800138000,13800138001,Hi",
            &["line 1", "--to-column"][..],
        ),
        (
            "to;text;message\n13800138000;a;b",
            &["line 1", "\"message\""],
        ),
        ("\nto,body\n13800138000,Hi", &["line 2", "--text"]),
        ("tel,text\n13800138000,Hi", &["line 1", "--to-column"]),
        ("13800138000,Hi\n13800138001,Ho", &["line 1", "header"]),
        (
            "13800138000,Hi\nto,text\n13800138001,Ho",
            &["line 1", "line 2"],
        ),
        ("to,text\n", &["no rows"]),
        ("", &["no rows"]),
    ] {
        assert_refused(csv(text), causes);
    }
    let options = Options {
        to_column: Some("Mobile".into()),
        ..Options::default()
    };
    let text = "phone,mobile,text\n13800138000,13800138001,Hi";
    assert_eq!(rows("a.csv", text, &options).unwrap(), ["13800138001 Hi"]);
}

#[test]
fn a_vague_header_counts_only_where_there_is_no_usual_one() {
    let list = |text: &str| rows("a.csv", text, &with_text("Hi"));
    for name in ["手机", "电话", "号码", "联系电话"] {
        for text in [
            format!("名单\n姓名;{name}\n张三;13800138000"),
            format!("{name},手机号\n01012345678,13800138000"),
            format!("{name},见下表\n姓名;手机号\n张三;13800138000"),
            format!("{{\"{name}\": 13800138000}}"),
            format!("{{\"{name}\": 1012345678, \"to\": 13800138000}}"),
        ] {
            assert_eq!(list(&text).unwrap(), ["13800138000 Hi"], "{text}");
        }
    }
    let long = format!("电话\n{}", "13800138000\n".repeat(250));
    assert_eq!(list(&long).unwrap(), ["13800138000 Hi"; 250]);
    assert_refused(list("手机,电话\n13800138000,01012345678"), &["--to-column"]);
}

#[test]
fn a_bare_list_takes_its_text_from_the_flag() {
    let list = |text: &str| rows("a.txt", text, &with_text("Hi"));
    for text in [
        "13800138000\n\n138 0013 8001\n",
        "Phone\n13800138000\n13800138001,",
    ] {
        assert_eq!(list(text).unwrap(), ["13800138000 Hi", "13800138001 Hi"]);
    }
    assert_eq!(list(&"13800138000\n".repeat(250)).unwrap().len(), 250);
    assert_rows_begin(
        list("VIPs\n13800138000\n13800138001,13800138002"),
        &["line 1", "138", "line 3"],
    );
    assert_refused(
        list("10001,13800138000"),
        &["line 1", "one number to a line"],
    );
    assert_refused(csv("13800138000"), &["--text"]);
}

#[test]
fn a_template_is_filled_from_the_columns() {
    let text = "to,Name,余额\n13800138000, {Ann} ,12.50\n13800138001,,3\n13800138002,Cy";
    let fill = |template| rows("a.csv", text, &with_text(template));
    assert_rows_begin(
        fill("{{Hi}} {name}: {余额}"),
        &[
            "13800138000 {Hi} {Ann}: 12.50",
            "line 3: name: the value is missing",
            "line 4: 余额",
        ],
    );
    assert_refused(fill("Hi {nmae}"), &["{nmae}", "\"Name\""]);
    assert_refused(fill("Hi {{ name }}"), &["write it as {Name}"]);
    assert_refused(fill("Hi ｛name｝"), &["write it as {Name}"]);
    assert!(
        ["Hi {name", "Hi }", "Hi {}"]
            .iter()
            .all(|text| text.parse::<Template>().is_err())
    );
}

#[test]
fn each_json_line_stands_alone() {
    let text = r#"{"to": 13800138000, "sum": 12.50}
        {"to": 1.38E+10, "sum": 1}
        {"to": "13800138000", "sum": null}
        {"to": "13800138000", "sum": [1]}
        {"to": "13800138000", "to": "13800138001", "sum": 1}
        {"to": "13800138000", "sum": 1"#;
    assert_rows_begin(
        rows("a.jsonl", text, &with_text("Pay {sum}")),
        &[
            "13800138000 Pay 12.50",
            "line 2: a spreadsheet has rounded",
            "line 3: sum: the value is missing",
            "line 4: sum: the value is neither",
            "line 5: either",
            "line 6: not a JSON object",
        ],
    );
    assert_refused(
        rows("a.json", "[\n{}]", &Options::default()),
        &["not JSON Lines"],
    );
}

#[test]
fn an_endless_line_is_refused() {
    assert_refused(
        csv(&format!("to,text\n1,{}", "x".repeat(2 << 20))),
        &["line 2 is longer"],
    );
}

/// A workbook of named sheets. Rows are lines and cells are separated by `|`. A cell is a string,
/// or `#` and a number, then perhaps `@` and the index of a format. `~` hides a row.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let formats = [
        "General",
        "0.00E+00",
        "00000000000",
        "#,##0.00",
        "0%",
        "m/d/yy",
    ];
    workbook_with(sheets, &formats)
}

/// The same, with these formats. One that is `=` and a number is the built-in one of that number.
fn workbook_with(sheets: &[(&str, &str)], formats: &[&str]) -> Vec<u8> {
    const SCHEMA: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |cell: &str| match cell.strip_prefix('#') {
        Some("N/A") => "<c t='e'><v>#N/A</v></c>".into(),
        Some(number) => {
            let (number, style) = number.split_once('@').unwrap_or((number, "0"));
            format!("<c s='{style}'><v>{number}</v></c>")
        }
        None => format!("<c t='inlineStr'><is><t>{cell}</t></is></c>"),
    };
    let row = |row: &str| {
        let cells: String = row.trim_start_matches('~').split('|').map(cell).collect();
        format!(
            "<row hidden='{}'>{cells}</row>",
            u8::from(row.starts_with('~'))
        )
    };

    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut part = |name: &str, xml: String| {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let (mut listed, mut linked) = (String::new(), String::new());
    for (n, (name, rows)) in sheets.iter().enumerate() {
        let rows: String = rows.lines().map(row).collect();
        let xml = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
        part(&format!("xl/worksheets/{n}.xml"), xml);
        listed += &format!("<sheet name='{name}' sheetId='{n}' r:id='r{n}'/>");
        linked += &format!(
            "<Relationship Id='r{n}' Type='{SCHEMA}/worksheet' Target='worksheets/{n}.xml'/>"
        );
    }
    let (mut codes, mut styles) = (String::new(), String::new());
    for (id, code) in (164..).zip(formats) {
        if let Some(built_in) = code.strip_prefix('=') {
            styles += &format!("<xf numFmtId='{built_in}'/>");
            continue;
        }
        let code = code.replace('<', "&lt;");
        codes += &format!("<numFmt numFmtId='{id}' formatCode='{code}'/>");
        styles += &format!("<xf numFmtId='{id}'/>");
    }
    let root =
        format!("<Relationship Id='r' Type='{SCHEMA}/officeDocument' Target='xl/workbook.xml'/>");
    part(
        "_rels/.rels",
        format!("<Relationships>{root}</Relationships>"),
    );
    part(
        "xl/_rels/workbook.xml.rels",
        format!("<Relationships>{linked}</Relationships>"),
    );
    part(
        "xl/workbook.xml",
        format!("<workbook xmlns:r='{SCHEMA}'><sheets>{listed}</sheets></workbook>"),
    );
    part(
        "xl/styles.xml",
        format!("<styleSheet><numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs></styleSheet>"),
    );
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_the_clean_rows() {
    let sheet =
        "Spring sale\n\n|手机号|内容\n|#13800138000|Hi, \"Ann\"|a note\n\n|#1.3800138001E10@1|你好";
    let file = workbook(&[("Read me", "Made for spring|#2026"), ("List", sheet)]);
    assert_eq!(rows("a.xlsx", &file, &Options::default()).unwrap(), CLEAN);
    assert_refused(rows("a.xlsx", &file[..200], &Options::default()), &["XLSX"]);
    assert_refused(rows("a.xls", OFFICE_97, &Options::default()), &[".xlsx"]);
}

#[test]
fn a_numeric_cell_is_sent_as_the_sheet_shows_it() {
    let sheet = "to|v\n#7700900123@2|#1234.5@3\n#13800138000|#0.15@4\n#13800138000|#46381@5\n\
        #13800138000|#0.30000000000000004\n#13800138000|#N/A\n#8613800138000120|x\n#46381@5|x";
    assert_rows_begin(
        rows("a.xlsx", workbook(&[("S", sheet)]), &with_text("{v}.")),
        &[
            "07700900123 1,234.50.",
            "13800138000 15%.",
            "13800138000 2026-12-25.",
            "13800138000 0.3.",
            "line 6: v: the cell holds a formula's error",
            "line 7: to: the spreadsheet has rounded",
            "line 8: this is a sum, a fraction or a date",
        ],
    );
}

#[test]
fn neither_a_sheet_nor_hidden_rows_are_guessed_at() {
    let two = workbook(&[
        ("May", "to|text\n13800138000|a"),
        ("June", "to|text\n13800138001|b"),
    ]);
    assert_refused(
        rows("a.xlsx", &two, &Options::default()),
        &["May", "June", "--sheet"],
    );
    let june = Options {
        sheet: Some("june".into()),
        ..Options::default()
    };
    assert_eq!(rows("a.xlsx", &two, &june).unwrap(), ["13800138001 b"]);

    let filtered = workbook(&[("S", "to|text\n~13800138000|a\n13800138001|b")]);
    assert_refused(
        rows("a.xlsx", &filtered, &Options::default()),
        &["--include-hidden"],
    );
    let all = Options {
        include_hidden: true,
        ..Options::default()
    };
    assert_eq!(rows("a.xlsx", &filtered, &all).unwrap().len(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_quoted_text_comes_back_whole(
        texts in prop::collection::vec("a[a,;\t|\"\n 好😀]{0,12}z", 1..5),
        separator in "[,;\t|]",
        end in "\n|\r\n|\r",
    ) {
        let quoted = |text: &String| text.replace('"', "\"\"").replace('\n', &end);
        let lines = texts.iter().map(|text| format!("{end}13800138000{separator}\"{}\"", quoted(text)));
        let file = format!("to{separator}text{}", lines.collect::<String>());
        let expected: Vec<_> = texts.iter().map(|text| format!("13800138000 {text}")).collect();
        prop_assert_eq!(csv(&file).unwrap(), expected);
    }

    #[test]
    fn no_jumble_gives_a_number_that_is_not_in_it(
        jumble in "(to|text|13800138000|[,;\t\"\n\r {}:x]){0,40}",
    ) {
        for row in rows("a.csv", &jumble, &with_text("Hi")).unwrap_or_default() {
            prop_assert!(row.starts_with("line ") || row == "13800138000 Hi", "{row}");
        }
    }
}

#[test]
fn a_long_cell_is_neither_multiplied_by_a_template_nor_kept_whole() {
    let file = format!("to,note\n13800138000,{}\n", "长".repeat(20_000));
    let repeated = rows("a.csv", &file, &with_text(&"{note}".repeat(100_000)));
    assert_eq!(
        repeated.unwrap(),
        ["line 2: text: it is longer than 1048576 bytes"]
    );

    let folder = tempfile::tempdir().unwrap();
    let (path, mut kept) = (folder.path().join("a.csv"), Vec::new());
    std::fs::write(&path, file).unwrap();
    let keep = |row: Row| {
        kept = row.cells;
        Ok(())
    };
    read(&path, &with_text("Hi"), keep).unwrap();
    assert_eq!(kept, ["13800138000", &"长".repeat(((32 << 10) - 11) / 3)]);
}
