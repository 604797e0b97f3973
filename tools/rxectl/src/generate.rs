// SPDX-License-Identifier: GPL-2.0

//! `rxectl generate`: the man pages and the shell completions.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;

/// Where Debian's shells look.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "rxectl"),
    (Shell::Zsh, "zsh/vendor-completions", "_rxectl"),
    (Shell::Fish, "fish/vendor_completions.d", "rxectl.fish"),
];

fn write_all(share: &Path) -> std::io::Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(Cli::command(), pages)?;
    for (shell, directory, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "rxectl", &mut script);
        fs::create_dir_all(share.join(directory))?;
        fs::write(share.join(directory).join(name), script)?;
    }
    Ok(())
}

pub(crate) fn generate(share: &Path) -> Result<()> {
    write_all(share).with_context(|| format!("cannot write under {}", share.display()))
}
