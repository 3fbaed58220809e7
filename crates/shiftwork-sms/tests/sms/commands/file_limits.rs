//! Small files that ask for much memory, read by a process that may have 1 GiB.

use std::io::{Cursor, Write};
use std::process::Command;

use zip::write::SimpleFileOptions;

use crate::support::{Outcome, Process, Site};

const SCHEMA: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const SHARED: &str = "<c t='s'><v>0</v></c>";

fn dry_run(name: &str, content: impl AsRef<[u8]>) -> Outcome {
    let site = Site::new();
    site.write(name, content);
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -v 1048576 && exec \"$@\"", "sh"]);
    command.arg(env!("CARGO_BIN_EXE_shiftwork-sms"));
    command.args(["send", "--dry-run", "--text", "Hi", "--file", name]);
    command.current_dir(site.path(""));
    Process::start(command).wait()
}

/// A workbook whose second row has a number and then `cells`, with one shared `string`.
fn workbook(cells: &str, string: &str, styles: &str) -> Outcome {
    let link = |kind, target| {
        format!(
            "<Relationships><Relationship Id='r' Type='{SCHEMA}/{kind}' Target='{target}'/></Relationships>"
        )
    };
    let sheets = "<sheets><sheet name='S' sheetId='1' r:id='r'/></sheets>";
    let rows = format!(
        "<row><c t='inlineStr'><is><t>to</t></is></c></row><row><c><v>13800138000</v></c>{cells}</row>"
    );
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        (
            "xl/_rels/workbook.xml.rels",
            link("worksheet", "worksheets/1.xml"),
        ),
        (
            "xl/workbook.xml",
            format!("<workbook xmlns:r='{SCHEMA}'>{sheets}</workbook>"),
        ),
        (
            "xl/worksheets/1.xml",
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
        (
            "xl/sharedStrings.xml",
            format!("<sst><si>{string}</si></sst>"),
        ),
        (
            "xl/styles.xml",
            format!("<styleSheet>{styles}</styleSheet>"),
        ),
    ] {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    dry_run("list.xlsx", zip.finish().unwrap().into_inner())
}

fn megabyte() -> String {
    "x".repeat(1_000_000)
}

#[test]
fn a_shared_string_counts_towards_its_row_each_time_that_it_is_used() {
    let string = format!("<t>{}</t>", megabyte());
    workbook(SHARED, &string, "").success();
    workbook(&SHARED.repeat(3000), &string, "").refused(&["line 2 is longer than 1048576 bytes"]);
}

#[test]
fn a_string_in_many_pieces_is_refused_before_it_is_held() {
    let run = format!("<r><t>{}</t></r>", megabyte());
    workbook("", &run.repeat(17), "").refused(&["a cell is longer"]);
}

#[test]
fn a_format_counts_for_each_style_that_has_it() {
    let format = format!("<numFmt numFmtId='164' formatCode='{}'/>", megabyte());
    let uses = "<xf numFmtId='164'/>".repeat(3000);
    let styles = format!("<numFmts>{format}</numFmts><cellXfs>{uses}</cellXfs>");
    workbook("", "", &styles).refused(&["more than 512 MiB"]);
}

#[test]
fn empty_cells_and_nesting_have_limits_too() {
    let far = format!("{}<c><v>1</v></c>", "<c/>".repeat(20_000));
    workbook(&far, "", "").refused(&["line 2 has more than 16384 cells"]);
    workbook(&"<x>".repeat(200), "", "").refused(&["cannot be read as an XLSX"]);
    let commas = format!("x{}\n", ",".repeat(1_000_000));
    dry_run("list.csv", commas.repeat(50)).refused(&["line 1 has more than 16384 cells"]);
}
