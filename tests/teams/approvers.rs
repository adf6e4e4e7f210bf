use leine_testkit::{Engine, PASSPHRASE};

use super::{CHANGE, Team};

const OTHER: &str = "a second passphrase";

#[test]
fn approvers_are_added_named_and_removed() {
    let team = Team::accepted(Engine::Sqlite, "");
    let project = &team.project;
    project.confirm(&["passphrase", "--remove", "approver"]).fails().has("the last approver");
    project.terminal(&["passphrase", "--as", "ops"]).confirm(OTHER).fails().has("is wrong");
    let mut adding = project.terminal(&["passphrase", "--as", "ops"]);
    adding.expect_passphrase_prompt();
    adding.type_secret(PASSPHRASE);
    adding.confirm(OTHER).ok();
    assert_eq!(project.run(&["passphrase", "--list"]).stdout, "approver\nops\n");

    let id = team.serve("night").propose(CHANGE).proposal();
    project.confirm(&["approve", &id, "--as", "ops"]).fails().has("is wrong");
    let mut approving = project.terminal(&["approve", &id]);
    approving.expect("Approver: ");
    approving.type_line("ops");
    approving.confirm(OTHER).ok();
    assert_eq!(project.records(&["proposals", "--all"])[0]["decided_by"], "ops");

    project.run(&["passphrase", "--remove", "ops", "--as", "approver"]).fails().has("terminal");
    project.confirm(&["passphrase", "--remove", "ops", "--as", "approver"]).ok();
    project.terminal(&["resume", "--as", "ops"]).confirm(OTHER).fails().has("no approver `ops`");
    assert_eq!(team.audit(&["--tool", "remove-approver"])[0]["by"], "approver");
}
