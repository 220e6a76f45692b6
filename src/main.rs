//! The `spinflip` command.

fn main() -> std::process::ExitCode {
    spinflip::cli::main()
}
