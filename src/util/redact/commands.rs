//! Passwords in command lines, where the meaning of a short option depends on the program.
//! Long options such as `--password` are labels, and are handled in `assignments`.

use std::ops::Range;

use super::Credential;
use super::syntax::{measure_tag, read_value, take_prefix};
use super::values::{ValueShape, classify_value, is_placeholder};

/// An option that is further than this many arguments from its program belongs to the surrounding prose.
const MAX_ARGUMENT_COUNT: usize = 24;
const MAX_VALUE_BYTES: usize = 512;

#[derive(Clone, Copy)]
enum Syntax {
    /// `-pSECRET` only: `mysql -p shop` prompts for the password and opens the database `shop`.
    Attached,
    /// `-p SECRET`, `-pSECRET` or `-p=SECRET`.
    Argument,
    /// `-u user:SECRET`, with this separator.
    UserAndPassword(char),
    /// The last operand after the option.
    LastOperand,
}

struct Program {
    names: &'static [&'static str],
    options: &'static [&'static str],
    syntax: Syntax,
}

const PROGRAMS: [Program; 11] = [
    Program {
        names: &["mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlsh", "mariadb", "mariadb-dump", "7z", "rar"],
        options: &["-p"],
        syntax: Syntax::Attached,
    },
    // `login` is the subcommand of docker, podman, helm, az, oc and others.
    Program {
        names: &["login", "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "cqlsh", "cypher-shell"],
        options: &["-p"],
        syntax: Syntax::Argument,
    },
    Program {
        names: &["sqlcmd", "bcp", "mosquitto_pub", "mosquitto_sub", "zip", "unzip", "ipmitool"],
        options: &["-P"],
        syntax: Syntax::Argument,
    },
    Program { names: &["redis-cli", "valkey-cli"], options: &["-a"], syntax: Syntax::Argument },
    Program {
        names: &["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "add-generic-password"],
        options: &["-w"],
        syntax: Syntax::Argument,
    },
    Program { names: &["ssh-keygen"], options: &["-N", "-P"], syntax: Syntax::Argument },
    Program { names: &["openssl"], options: &["-k"], syntax: Syntax::Argument },
    Program {
        names: &["curl", "http", "https", "xh"],
        options: &["--user", "--proxy-user", "-u", "-su", "-U", "-a"],
        syntax: Syntax::UserAndPassword(':'),
    },
    Program { names: &["smbclient", "rpcclient"], options: &["--user", "-U"], syntax: Syntax::UserAndPassword('%') },
    Program { names: &["lftp"], options: &["-u"], syntax: Syntax::UserAndPassword(',') },
    Program { names: &["htpasswd"], options: &["-b", "-cb", "-Bb", "-nb"], syntax: Syntax::LastOperand },
];

/// Commands and options that read a password from standard input, as in `echo SECRET | sudo -S true`.
const STDIN_READERS: [&str; 4] = ["--password-stdin", "--with-token", "sudo -S", "chpasswd"];

pub(super) fn find_credentials(text: &str) -> Vec<Credential> {
    let mut ranges = Vec::new();
    let mut command: Option<(&Program, usize)> = None;
    let mut offset = 0;
    for segment in text.split_inclusive([' ', '\t', '\n']) {
        let argument = segment.trim_end();
        let window = take_prefix(&text[offset..], MAX_VALUE_BYTES);
        let name = argument.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').next();
        let name = name.unwrap_or_default();
        let range = match command {
            _ if name == "echo" => find_piped_password(window, argument),
            Some((program, _)) if argument.starts_with('-') => find_option_value(program, window),
            _ => None,
        };
        if let Some(range) = range {
            ranges.push(offset + range.start..offset + range.end);
        }
        let ends_command = matches!(argument, "|" | "&&" | "||" | ";" | "ssh" | "scp" | "docker")
            || segment.ends_with('\n') && !argument.ends_with('\\');
        let program = PROGRAMS.iter().find(|program| program.names.contains(&name));
        command = match (program, command) {
            _ if ends_command => None,
            (_, Some((program, argument_count))) if argument.is_empty() => Some((program, argument_count)),
            (Some(program), _) => Some((program, 0)),
            (None, Some((program, argument_count))) => {
                (argument_count < MAX_ARGUMENT_COUNT).then_some((program, argument_count + 1))
            }
            (None, None) => None,
        };
        offset += segment.len();
    }
    ranges.into_iter().map(|range| Credential { range, rule: "command-line-password" }).collect()
}

/// Returns the range of the password in `text`, which starts with an option of `program`.
fn find_option_value(program: &Program, text: &str) -> Option<Range<usize>> {
    let suffix = program.options.iter().find_map(|option| text.strip_prefix(option))?;
    let operand = match program.syntax {
        Syntax::Attached => suffix,
        Syntax::Argument | Syntax::UserAndPassword(_) => suffix.trim_start_matches([' ', '=']),
        Syntax::LastOperand => {
            let operands = suffix.split(' ').skip(1).take_while(|operand| measure_tag(operand).is_none());
            let operand_count = if text.starts_with("-n") { 2 } else { 3 };
            let skipped_length: usize = operands.take(operand_count - 1).map(|operand| operand.len() + 1).sum();
            suffix.get(suffix.find(' ')? + 1 + skipped_length..)?
        }
    };
    let mut range = read_value(text, text.len() - operand.len())?.range;
    if let Syntax::UserAndPassword(separator) = program.syntax {
        range.start += text[range.clone()].find(separator)? + 1;
        return (!is_placeholder(&text[range.clone()])).then_some(range);
    }
    let is_secret = match program.syntax {
        Syntax::Attached => !is_placeholder(&text[range.clone()]),
        _ => !operand.starts_with('-') && classify_value(&text[range.clone()]) >= ValueShape::Word,
    };
    is_secret.then_some(range)
}

/// Returns the range of the password in `text`, which starts with `echo_argument`.
fn find_piped_password(text: &str, echo_argument: &str) -> Option<Range<usize>> {
    let line = text.lines().next()?;
    let (producer, consumer) = line.split_once(" | ")?;
    let operand = producer.get(echo_argument.len()..)?.trim_start().trim_start_matches("-n ");
    let value = read_value(producer, producer.len() - operand.len())?;
    let reads_password = STDIN_READERS.iter().any(|reader| consumer.contains(reader));
    (reads_password && !is_placeholder(&text[value.range.clone()])).then_some(value.range)
}
