//! The `hz` command.

mod codebook;
mod eval;
mod folders;
mod progress;
mod receptive_field;
mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Finds the gallery images that show the same object or place as a query, and proves it by geometry.
#[derive(Parser)]
#[command(name = "hz", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: settings::Settings,
}

#[derive(Subcommand)]
enum Command {
    Eval(eval::Args),
    Codebook(codebook::Args),
    ReceptiveField(receptive_field::Args),
}

fn main() -> ExitCode {
    let Cli { command, settings } = Cli::parse();
    let result = settings.engine().and_then(|engine| match command {
        Command::Eval(args) => eval::run(&engine, &args),
        Command::Codebook(args) => codebook::run(&engine, &args),
        Command::ReceptiveField(args) => receptive_field::run(&engine, &args),
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hz: {error:#}");
            ExitCode::FAILURE
        }
    }
}
