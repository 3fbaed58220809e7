//! Runs the peers in `java/`. Each contender gets a JVM of its own, so that the JIT sees only it.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use harness::{Program, Round};

use crate::load::paced;

const ADVICE: &str = "the Java peers need a JDK and Maven; --only picks other contenders";

/// Fetches Netty and compiles our sources beside this program, on first use.
static CLASS_PATH: LazyLock<OsString> = LazyLock::new(|| {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("java");
    let classes = env::current_exe()
        .unwrap()
        .with_file_name("bench-toolkit-java");
    let listing = classes.join("classpath");
    run(Command::new("mvn")
        .current_dir(&sources)
        .args(["--quiet", "--batch-mode"])
        .arg(format!("-Dmdep.outputFile={}", listing.display()))
        .arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"));
    let jars = fs::read_to_string(listing).unwrap();
    run(Command::new("javac")
        .current_dir(&sources)
        .args(["-cp", &jars, "-d"])
        .arg(&classes)
        .args([
            "Peers.java",
            "Load.java",
            "Pools.java",
            "Queues.java",
            "Timers.java",
        ]));
    env::join_paths(env::split_paths(&jars).chain([classes])).unwrap()
});

/// A contender whose workload takes the round's length, and reports the metrics itself.
pub fn timed<const N: usize>(workload: String) -> impl FnMut(Round) -> [f64; N] {
    let mut jvm = None;
    move |round| {
        let millis = round.time.as_millis().to_string();
        let jvm = jvm.get_or_insert_with(|| {
            let mut jvm = start(&workload);
            for _ in 0..warm_up_rounds(round) {
                jvm.ask::<N>(&millis);
            }
            jvm
        });
        jvm.ask(&millis)
    }
}

/// A contender whose workload takes a count, and reports how many seconds that took.
pub fn counted(workload: String) -> impl FnMut(Round) -> [f64; 1] {
    let mut contender = None;
    move |round| {
        let contender = contender.get_or_insert_with(|| {
            let mut jvm = start(&workload);
            let mut contender =
                paced(move |count| Duration::from_secs_f64(jvm.ask::<1>(&count.to_string())[0]));
            for _ in 0..warm_up_rounds(round) {
                contender(round);
            }
            contender
        });
        contender(round)
    }
}

/// Rounds for the JIT, on top of the one that every contender gets.
fn warm_up_rounds(round: Round) -> u32 {
    if round.quick { 0 } else { 4 }
}

fn start(workload: &str) -> Program {
    let mut java = Command::new("java");
    java.args(["-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-cp"])
        .arg(&*CLASS_PATH);
    Program::start(java.arg("Peers").args(workload.split(' '))).expect(ADVICE)
}

fn run(command: &mut Command) {
    let output = command.stderr(Stdio::inherit()).output().expect(ADVICE);
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stdout)
    );
}
