#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Also covers the files that libgit2, SQLite and `git repack` create. A shared repository widens its own.
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
    let _fail_points = fail::FailScenario::setup();
    dormouse::cli::main()
}
