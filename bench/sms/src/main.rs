//! The SMS service from end to end, driven only as its users drive it: through its commands, its
//! settings and HTTP. Each file of `rows` has the workloads that answer one question.
//!
//! `bench/sms/run` provides PostgreSQL and Kannel; without them, their contenders are left out.
//! Databases go in the system's folder for temporary files. Set `TMPDIR` if that is not on a disk.

mod client;
mod database;
mod kannel;
mod process;
mod rows;
mod service;
mod sink;
mod traffic;
mod wait;

use std::process::ExitCode;

use harness::Bench;

fn main() -> ExitCode {
    if std::env::var_os(service::AS_SERVICE).is_some() {
        return shiftwork_sms::main();
    }
    let mut bench = Bench::from_args();
    if !database::has_postgres() {
        eprintln!("PostgreSQL is left out: run bench/sms/run for it.");
    }
    if !kannel::is_installed() {
        eprintln!("Kannel is left out: run bench/sms/run for it.");
    }
    rows::measure(&mut bench);
    bench.finish();
    ExitCode::SUCCESS
}
