//! The `shiftwork-sms` program.

fn main() -> std::process::ExitCode {
    shiftwork_sms::main()
}
