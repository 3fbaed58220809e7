//! The command line that every benchmark shares.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::exit;
use std::time::Duration;

use lexopt::prelude::*;

const USAGE: &str = "\
Arguments:
  [FILTER]...     Run the rows whose name contains any of these [default: all]

Options:
  --only A,B      Run the contenders whose name contains any of these [default: all]
  --rounds N      Rounds for each contender [default: 7]
  --millis N      Length of a round [default: 200]
  --quick         Only check that the workloads are correct
  --list          Name the rows and their contenders
  --chart FILE    Draw the targets as SVG";

pub(crate) struct Options {
    rows: Vec<String>,
    contenders: Vec<String>,
    pub(crate) rounds: usize,
    pub(crate) round_time: Duration,
    pub(crate) quick: bool,
    pub(crate) list: bool,
    pub(crate) chart: Option<PathBuf>,
}

impl Options {
    pub(crate) fn from_args() -> Self {
        Self::parse(lexopt::Parser::from_env()).unwrap_or_else(|error| {
            eprintln!("{error}\n\n{USAGE}");
            exit(2)
        })
    }

    pub(crate) fn parse(mut parser: lexopt::Parser) -> Result<Self, lexopt::Error> {
        let mut options = Self {
            rows: Vec::new(),
            contenders: Vec::new(),
            rounds: 7,
            round_time: Duration::from_millis(200),
            quick: false,
            list: false,
            chart: None,
        };
        while let Some(argument) = parser.next()? {
            match argument {
                Value(filter) => options.rows.push(filter.string()?),
                Long("only") => {
                    let names = parser.value()?.string()?;
                    options
                        .contenders
                        .extend(names.split(',').map(String::from));
                }
                Long("rounds") => options.rounds = parser.value()?.parse::<NonZero<usize>>()?.get(),
                Long("millis") => {
                    let millis = parser.value()?.parse::<NonZero<u64>>()?;
                    options.round_time = Duration::from_millis(millis.get());
                }
                Long("quick") => {
                    options.quick = true;
                    options.rounds = 1;
                    options.round_time = Duration::from_millis(10);
                }
                Long("list") => options.list = true,
                Long("chart") => options.chart = Some(parser.value()?.into()),
                Short('h') | Long("help") => {
                    println!("{USAGE}");
                    exit(0)
                }
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(options)
    }

    pub(crate) fn picks_row(&self, name: &str) -> bool {
        picks(&self.rows, name)
    }

    pub(crate) fn picks_contender(&self, name: &str) -> bool {
        picks(&self.contenders, name)
    }
}

fn picks(filters: &[String], name: &str) -> bool {
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}
