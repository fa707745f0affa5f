//! The `completions` and `man` commands, whose output is generated from the argument definitions.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use super::args::Arguments;

pub(super) fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // Buffered, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "dormouse", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

/// Prints one page: the overview, then each command's own help.
pub(super) fn print_man_page() -> Result<()> {
    let command = Arguments::command();
    let mut stdout = std::io::stdout().lock();
    clap_mangen::Man::new(command.clone()).render(&mut stdout)?;
    for subcommand in command
        .get_subcommands()
        .filter(|subcommand| subcommand.get_arguments().next().is_some() || subcommand.has_subcommands())
    {
        let page = clap_mangen::Man::new(
            subcommand.clone().bin_name(format!("dormouse {}", subcommand.get_name())).disable_help_flag(true),
        );
        let mut sections = Vec::new();
        page.render_synopsis_section(&mut sections)?;
        page.render_options_section(&mut sections)?;
        let body = String::from_utf8(sections)?.replace(".SH SYNOPSIS\n", "").replace(".SH OPTIONS\n", "");
        write!(stdout, ".SH \"DORMOUSE {}\"\n{body}", subcommand.get_name().to_uppercase())?;
    }
    Ok(())
}
