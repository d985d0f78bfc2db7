//! Compares authz with a naive model, under random roles, groups, grants and revocations.

use std::collections::{BTreeMap, BTreeSet};

use ebl::App;
use ebl::testing::{Session, TestApp, json};
use fastrand::Rng;

use crate::support::{column, create};

const ROLES: [&str; 3] = ["a", "b", "c"];
const PATTERNS: [&str; 6] =
    ["*/*/*", "shop/*/*", "*/get/*", "shop/get/order", "shop/*/item", "hr/pay/order"];
const PERMISSIONS: [&str; 4] = ["shop/get/order", "shop/pay/item", "hr/get/item", "hr/pay/order"];
const RESOURCES: [Option<&str>; 5] = [None, Some("s"), Some("s/4"), Some("s/42"), Some("s/4/x")];

struct Grant {
    id: String,
    client: &'static str,
    subject: String,
    role: &'static str,
    resource: Option<&'static str>,
    own_only: bool,
}

#[derive(Default)]
struct Model {
    users: Vec<String>,
    groups: Vec<String>,
    /// By the path of the role.
    roles: BTreeMap<String, Vec<&'static str>>,
    /// Each a group and its member.
    members: BTreeSet<(String, String)>,
    grants: Vec<Grant>,
}

impl Model {
    fn is_in(&self, subject: &str, holder: &str) -> bool {
        subject == holder
            || self
                .members
                .iter()
                .any(|(group, member)| group == holder && self.is_in(subject, member))
    }

    fn gives(&self, grant: &Grant, permission: &str, resource: Option<&str>, is_own: bool) -> bool {
        let own = self.roles.get(&format!("/v1/clients/{}/roles/{}", grant.client, grant.role));
        let patterns = own.unwrap_or(&self.roles[&format!("/v1/roles/{}", grant.role)]);
        let matches = |pattern: &&str| {
            pattern.split('/').zip(permission.split('/')).all(|(p, a)| p == "*" || p == a)
        };
        let reaches = match (grant.client, grant.resource, resource) {
            ("other", ..) => false,
            ("system", ..) if grant.own_only => false,
            _ if grant.own_only && !is_own => false,
            (_, None, _) => true,
            ("acme", Some(held), Some(asked)) => {
                format!("{asked}/").starts_with(&format!("{held}/"))
            }
            _ => false,
        };
        reaches && patterns.iter().any(matches)
    }

    fn giving(
        &self,
        subject: &str,
        permission: &str,
        resource: Option<&str>,
        is_own: bool,
    ) -> Vec<&Grant> {
        let theirs = self.grants.iter().filter(|grant| self.is_in(subject, &grant.subject));
        theirs.filter(|grant| self.gives(grant, permission, resource, is_own)).collect()
    }

    fn subjects(&self) -> Vec<String> {
        [&self.users[..], &self.groups[..]].concat()
    }

    /// Asks whether each subject may do this to a record of their own. Returns how many may by
    /// own-only grants alone.
    async fn check_own(&self, permission: &str, resource: Option<&str>, acme: &Session) -> usize {
        let checks = Vec::from_iter(self.subjects().into_iter().map(|subject| {
            json!({"subject": subject, "permission": permission, "resource": resource, "owner": subject})
        }));
        let batch = acme.post("~/checks/batch", json!({"checks": checks})).await.expect(200);
        let mut by_own_only = 0;
        for (place, subject) in self.subjects().iter().enumerate() {
            let may = |is_own| !self.giving(subject, permission, resource, is_own).is_empty();
            assert_eq!(batch["results"][place]["allowed"], may(true), "{}", checks[place]);
            by_own_only += usize::from(may(true) && !may(false));
        }
        by_own_only
    }

    async fn set_role(&mut self, path: String, acme: &Session, rng: &mut Rng) {
        let count = rng.usize(..3);
        let patterns = rng.choose_multiple(PATTERNS, count);
        assert!(acme.put(&path, json!({"permissions": patterns})).await.status() < 300);
        self.roles.insert(path, patterns);
    }

    async fn change(&mut self, acme: &Session, rng: &mut Rng) {
        let (subject, role) = (rng.choice(self.subjects()).unwrap(), rng.choice(ROLES).unwrap());
        let (client, group) = (
            rng.choice(["acme", "acme", "system", "other"]).unwrap(),
            rng.choice(&self.groups).unwrap().clone(),
        );
        match rng.u8(..12) {
            0 => self.set_role(format!("/v1/roles/{role}"), acme, rng).await,
            1 => self.set_role(format!("/v1/clients/{client}/roles/{role}"), acme, rng).await,
            2..=4 => {
                let (resource, own_only) = (rng.choice(RESOURCES).unwrap(), rng.u8(..3) == 0);
                let grant = json!({
                    "subject": subject, "role": role, "resource": resource, "own_only": own_only
                });
                let id = create(&acme.within(client), "~/grants", grant).await;
                self.grants.push(Grant { id, client, subject, role, resource, own_only });
            }
            5 | 6 if !self.grants.is_empty() => {
                let grant = self.grants.swap_remove(rng.usize(..self.grants.len()));
                acme.within(grant.client)
                    .delete(&format!("~/grants/{}", grant.id))
                    .await
                    .expect(204);
            }
            7 if !self.members.is_empty() => {
                let (group, member) = rng.choice(&self.members).unwrap().clone();
                acme.delete(&format!("~/groups/{group}/members/{member}")).await.expect(204);
                self.members.remove(&(group, member));
            }
            8 => {
                acme.delete(&format!("~/groups/{group}")).await.expect(204);
                self.members.retain(|(outer, inner)| *outer != group && *inner != group);
                self.grants.retain(|grant| grant.subject != group);
                self.groups.retain(|other| *other != group);
                self.groups.push(create(acme, "~/groups", json!({"name": group})).await);
            }
            _ => {
                let status = acme
                    .put(&format!("~/groups/{group}/members/{subject}"), json!({}))
                    .await
                    .status();
                let expected = if self.is_in(&group, &subject) {
                    409
                } else if self.members.insert((group, subject)) {
                    201
                } else {
                    200
                };
                assert_eq!(status, expected);
            }
        }
    }
}

#[tokio::test]
async fn checks_and_holders_agree_with_the_model() {
    let (mut answers, mut by_own_only) = ([0, 0], 0);
    for seed in 1..=6 {
        let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
        let app = TestApp::start(App::new()).await;
        let acme = app.client("acme").await;
        app.client("other").await;
        for name in ROLES {
            model.users.push(create(&acme, "~/users", json!({"username": name})).await);
            model.groups.push(create(&acme, "~/groups", json!({"name": name})).await);
            model.set_role(format!("/v1/roles/{name}"), &acme, &mut rng).await;
        }
        for step in 0..80 {
            model.change(&acme, &mut rng).await;
            let (permission, resource) =
                (rng.choice(PERMISSIONS).unwrap(), rng.choice(RESOURCES).unwrap());
            let owner = rng.choice(&model.users).filter(|_| rng.u8(..4) > 0);
            by_own_only += model.check_own(permission, resource, &acme).await;
            let mut holders = Vec::new();
            for subject in model.subjects() {
                let theirs = model.giving(&subject, permission, resource, owner == Some(&subject));
                let check = json!({
                    "subject": subject, "permission": permission, "resource": resource, "owner": owner
                });
                let decision = acme.post("~/checks", check).await.expect(200);
                assert_eq!(decision["allowed"], !theirs.is_empty(), "seed {seed}, step {step}");
                assert!(
                    theirs.is_empty() || theirs.iter().any(|grant| decision["grant"] == grant.id)
                );
                answers[usize::from(theirs.is_empty())] += 1;
                holders
                    .extend(theirs.iter().any(|grant| grant.client == "acme").then_some(subject));
            }
            holders.sort();
            let narrowed = resource.map(|path| format!("&resource={path}")).unwrap_or_default();
            let owned = owner.map(|id| format!("&owner={id}")).unwrap_or_default();
            let path = format!("~/holders?permission={permission}{narrowed}{owned}");
            assert_eq!(column(&acme, &path, "subject").await, holders);
        }
    }
    assert!(answers.iter().all(|count| *count > 100), "too one-sided to prove much: {answers:?}");
    assert!(by_own_only >= 10, "own-only grants decided {by_own_only} checks");
}
