//! The `hz` command.

mod clean;
mod codebook;
mod compare;
mod enroll;
mod eval;
mod export;
mod extract;
mod folders;
mod galleries;
mod info;
mod json;
mod labels;
mod locate;
mod output;
mod pair;
mod pairs;
mod picture;
mod progress;
mod receptive_field;
mod recognize;
mod remove;
mod search;
mod settings;
mod track;
mod train;
mod vacuum;
mod video;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
use clap::{Parser, Subcommand};

use output::{Output, SomeFailed};

/// Finds the gallery images that show the same object or place as a query, and proves it.
#[derive(Parser)]
#[command(name = "hz", version)]
#[command(after_help = "Example:\n  hz enroll photos.hz photos/\n  hz search photos.hz query.jpg\n\n\
    The exit status is 1 after an error, and 3 if the work was done except for the files or ids that are listed.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: settings::Settings,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    Enroll(enroll::Args),
    Search(search::Args),
    Locate(locate::Args),
    Track(track::Args),
    Pairs(pairs::Args),
    Match(pair::Args),
    Eval(eval::Args),
    Recognize(recognize::Args),
    Compare(compare::Args),
    Clean(clean::Args),
    Extract(extract::Args),
    Remove(remove::Args),
    Vacuum(vacuum::Args),
    Info(info::Args),
    Export(export::Args),
    Train(train::Args),
    Codebook(codebook::Args),
    ReceptiveField(receptive_field::Args),
}

fn run(Cli { command, settings, output }: Cli) -> Result<()> {
    match command {
        Command::Enroll(args) => enroll::run(&settings, output, &args),
        Command::Search(args) => search::run(&settings, output, &args),
        Command::Locate(args) => locate::run(&settings, output, &args),
        Command::Track(args) => track::run(&settings, output, &args),
        Command::Pairs(args) => pairs::run(&settings, output, &args),
        Command::Match(args) => pair::run(&settings.engine()?, output, &args),
        Command::Eval(args) => eval::run(&settings, output, &args),
        Command::Recognize(args) => recognize::run(&settings, output, &args),
        Command::Compare(args) => compare::run(&settings, output, &args),
        Command::Clean(args) => clean::run(&settings, output, &args),
        Command::Extract(args) => extract::run(&settings, output, &args),
        Command::Remove(args) => remove::run(&settings, output, &args),
        Command::Vacuum(args) => vacuum::run(&settings, output, &args),
        Command::Info(args) => info::run(&settings, output, &args),
        Command::Export(args) => export::run(&settings, output, &args),
        Command::Train(args) => train::run(&settings, output, &args),
        Command::Codebook(args) => codebook::run(&settings.engine()?, output, &args),
        Command::ReceptiveField(args) => receptive_field::run(&settings.engine()?, output, &args),
    }
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() || help.kind() == DisplayHelpOnMissingArgumentOrSubcommand => {
            help.exit()
        }
        Err(usage) => {
            output::complain(usage.render());
            return ExitCode::from(2);
        }
    };
    let Err(error) = run(cli) else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen all that it wants.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    output::complain(format_args!("{error:#}"));
    ExitCode::from(if error.is::<SomeFailed>() { 3 } else { 1 })
}
