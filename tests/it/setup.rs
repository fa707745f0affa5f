//! Settings, the demo, the service unit and the generated help.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dormouse::settings::{Settings, SettingsLoader};
use serde_json::Value;

use crate::support::{Sandbox, expect_success};

const SAMPLE_CONFIG_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/dormouse.toml");

#[test]
fn the_sample_settings_name_every_setting_at_its_default() {
    let sample: Value = config::Config::builder()
        .add_source(config::File::with_name(SAMPLE_CONFIG_PATH))
        .build()
        .unwrap()
        .try_deserialize()
        .unwrap();
    assert_eq!(sample, serde_json::to_value(Settings::default()).unwrap());
    assert!(SettingsLoader { config: Some(SAMPLE_CONFIG_PATH.into()), root: None }.load().is_ok());
}

#[test]
fn the_root_comes_from_flag_variable_file_memhtml_and_home_in_that_order() {
    let mut sandbox = Sandbox::empty();
    let init_root_name = |sandbox: &Sandbox, flags: &[&str]| {
        sandbox.run_json(&[&["init"], flags].concat())["root"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    };
    assert_eq!(init_root_name(&sandbox, &[]), "memhtml");
    sandbox.set_env("MEMHTML_ROOT", "stock");
    assert_eq!(init_root_name(&sandbox, &[]), "stock");
    fs::create_dir_all(sandbox.home.path().join(".config/dormouse")).unwrap();
    fs::write(sandbox.home.path().join(".config/dormouse/config.toml"), "\u{feff}root = \"~/filed\"\r\n").unwrap();
    assert_eq!(init_root_name(&sandbox, &[]), "filed");
    sandbox.set_env("DORMOUSE_ROOT", "variable");
    assert_eq!(init_root_name(&sandbox, &[]), "variable");
    assert_eq!(init_root_name(&sandbox, &["--root", "flag"]), "flag");
}

#[test]
fn the_demo_shows_every_kind_of_change_and_stays_out_of_the_real_store() {
    let mut sandbox = Sandbox::empty();
    sandbox.set_env("TMPDIR", &sandbox.home.path().display().to_string());
    let stdout = sandbox.run_successfully(&["demo"]);
    for change in [
        "3 memories archived",
        "1 duplicate folded",
        "1 contradiction flagged",
        "person files written",
        "2 arcs written",
        "questions for you",
    ] {
        assert!(stdout.contains(change), "{change}: {stdout}");
    }
    assert!(!sandbox.root.exists());
    assert!(sandbox.run_expecting_failure(1, &["demo", "--root", "."]).contains("not empty"));
}

#[test]
fn service_install_writes_one_unit_and_uninstall_removes_only_that() {
    let sandbox = Sandbox::empty();
    let unit = sandbox.home.path().join(".config/systemd/user/dormouse.service");
    let root = "my \"100%\" $store";
    sandbox.run_successfully(&["init", "--root", &root.replace('$', "$$")]);
    assert!(
        sandbox
            .run_successfully(&["service", "install", "--root", root])
            .contains("systemctl --user enable --now dormouse")
    );
    let text = fs::read_to_string(&unit).unwrap();
    assert!(text.contains("Type=notify"), "{text}");
    assert!(text.contains("/my \\\"100%%\\\" $$store\"\n"), "{text}");
    sandbox.run_successfully(&["service", "uninstall"]);
    assert!(!unit.exists());
    fs::write(&unit, "[Unit]\n").unwrap();
    for action in ["install", "uninstall"] {
        assert!(
            sandbox.run_expecting_failure(1, &["service", action, "--root", root]).contains("not written by Dormouse")
        );
    }
}

#[test]
fn completions_and_the_man_page_come_from_the_command_line_definition() {
    let sandbox = Sandbox::empty();
    assert!(sandbox.run_successfully(&["completions", "bash"]).contains("--run-once"));
    assert!(sandbox.run_successfully(&["man"]).contains("Reverse only this phase"));
}

#[test]
fn variables_and_a_tilde_are_expanded_in_every_source_of_the_root() {
    let sandbox = Sandbox::empty();
    let home = sandbox.home.path().canonicalize().unwrap();
    sandbox.write_home_file("settings/dormouse.toml", "root = \"${HOME}/from-file\"\n");
    for (arguments, variable, expected) in [
        (&["--root", "$HOME/from-flag"][..], None, "from-flag"),
        (&["--root", "${UNSET:-~}/from-default"], None, "from-default"),
        (&["--config", "~/settings/dormouse.toml"], None, "from-file"),
        (&[], Some(("DORMOUSE_ROOT", "${HOME}/from-variable")), "from-variable"),
        (&[], Some(("MEMHTML_ROOT", "$HOME/from-memhtml")), "from-memhtml"),
    ] {
        expect_success(sandbox.build_command(&["init"]).args(arguments).envs(variable).output().unwrap());
        assert!(home.join(expected).join(".git").exists(), "{expected}");
    }
    sandbox.run_successfully(&["demo", "--root", "~/from-demo"]);
    assert!(home.join("from-demo/.git").exists());
}

#[test]
fn a_path_that_cannot_be_expanded_is_refused() {
    let sandbox = Sandbox::empty();
    for (name, value, expected) in [
        ("DORMOUSE_ROOT", "$UNSET/store", "UNSET is unset"),
        ("DORMOUSE_ROOT", "${EMPTY}store", "EMPTY is unset or empty"),
        ("DORMOUSE_ROOT", "${HOME/store", "are supported"),
        ("DORMOUSE_ROOT", "$(pwd)/store", "are supported"),
        ("DORMOUSE_ROOT", "${UNSET:-$HOME}/store", "without nesting"),
        ("MEMHTML_ROOT", "~somebody/store", "~user"),
        ("DORMOUSE_SOURCES__TRANSCRIPTS", "/var/$UNSET", "sources.transcripts"),
        ("DORMOUSE_EMBEDDINGS__MODEL", "$UNSET/model", "embeddings.model"),
        ("HF_HOME", "$UNSET/cache", "HF_HOME"),
    ] {
        let variables = [("DORMOUSE_EMBEDDINGS__PROVIDER", "local"), ("EMPTY", ""), (name, value)];
        let output = sandbox.build_command(&["init"]).envs(variables).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{value}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{value}: {output:?}");
    }
    assert_eq!(fs::read_dir(sandbox.home.path()).unwrap().count(), 0);
}

#[test]
fn service_install_saves_the_variables_that_the_daemon_reads() {
    let sandbox = Sandbox::new();
    let secret = r#"a "b" 'c' \d $e `f` #g "#;
    let variables = [
        ("DORMOUSE_LLM__API_KEY_ENV", "TEAM_KEY"),
        ("TEAM_KEY", secret),
        ("DORMOUSE_SOURCES__MARKDOWN", "$VAULT/notes"),
        ("VAULT", "/srv/vault"),
        ("OPENAI_API_KEY", "first"),
        ("UNRELATED_TOKEN", "unrelated"),
    ];
    let output = expect_success(sandbox.build_command(&["service", "install"]).envs(variables).output().unwrap());
    assert!(output.contains("TEAM_KEY"), "{output}");
    assert!(!output.contains(secret), "{output}");
    // A second installation replaces the variables that are set, and retains the others.
    expect_success(sandbox.build_command(&["service", "install"]).env("OPENAI_API_KEY", "second").output().unwrap());

    let unit = fs::read_to_string(sandbox.home.path().join(".config/systemd/user/dormouse.service")).unwrap();
    let file = unit.lines().find_map(|line| line.strip_prefix("EnvironmentFile=")).unwrap();
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    let script = r#". "$0"; printf '%s\n' "$DORMOUSE_EMBEDDINGS__PROVIDER" "$TEAM_KEY" "$VAULT" "$OPENAI_API_KEY" "$UNRELATED_TOKEN""#;
    let values = expect_success(
        sandbox.build_program_command("/bin/sh").env_clear().args(["-c", script, file]).output().unwrap(),
    );
    assert_eq!(values.lines().collect::<Vec<_>>(), ["off", secret, "/srv/vault", "second", ""]);

    sandbox.run_successfully(&["service", "uninstall"]);
    assert!(!fs::exists(file).unwrap());
}

#[test]
fn service_install_refuses_a_binary_that_systemd_cannot_run() {
    let sandbox = Sandbox::new();
    let directory = tempfile::Builder::new().prefix("it's").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = directory.path().join("dormouse");
    fs::hard_link(env!("CARGO_BIN_EXE_dormouse"), &binary).unwrap();
    let output = sandbox.build_program_command(binary).args(["service", "install"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("contains a quote"), "{output:?}");
    assert!(!sandbox.home.path().join(".config/systemd").exists());
}
