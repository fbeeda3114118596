fn main() -> std::process::ExitCode {
    cripace::main()
}
