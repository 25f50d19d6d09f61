//! The entry point of the `mtl` command.

/// A large model consists of millions of small nodes, which mimalloc allocates and frees several
/// times faster than the system allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    mtl::cli::main()
}
