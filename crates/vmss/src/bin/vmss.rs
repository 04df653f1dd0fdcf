//! The `vmss` command.

/// The emulator spends most of its time on building and dropping JSON.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    vmss::main()
}
