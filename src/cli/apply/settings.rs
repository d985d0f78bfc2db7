//! The defaults, and the settings of clients. A secret is compared, but never shown.

use std::env;

use anyhow::Result;
use ebl_api::Slug;
use ebl_api::config::{
    self, GetDefault, GetSetting, RevealDefault, RevealSetting, SetDefault, SetSetting, SettingKey,
    Source,
};
use ebl_bus::Operation;
use serde_json::{Value, json};
use toml::Spanned;

use super::file::{Setting, Settings};
use super::plan::{Plan, Tenant};
use super::step::{Step, changes};
use crate::cli::remote::{or_none, system};

const HIDDEN: &str = "(secret)";

/// What a key has in the layer that is to be written, and in the one above.
struct Stored {
    own: Option<config::Setting>,
    inherited: Option<config::Setting>,
    /// Whether there may be a default that the caller cannot read.
    is_partial: bool,
    /// The value of `own` in clear, unless it is a secret that the caller may not reveal.
    clear: Option<Value>,
}

impl Plan<'_> {
    pub(super) async fn defaults(&mut self, system: &Slug) -> Result<()> {
        for (key, setting) in &self.portal.defaults {
            let name = key.get_ref();
            let own = self.read(system, GetDefault::new(name.clone())).await?;
            let clear = self.clear(system, &own, RevealDefault::new(name.clone())).await?;
            let stored = Stored { own, inherited: None, is_partial: false, clear };
            let Some(value) = self.checked(key, setting, None, &stored) else { continue };
            let flags = json!({
                "locked": setting.locked,
                "open_to_users": setting.open_to_users.unwrap_or_default(),
            });
            let step = Step::new::<SetDefault>(
                system,
                key.span().start,
                format!("default {key}"),
                flags.clone(),
            );
            self.steps.extend(write(step, name, setting, value, flags, &stored));
        }
        Ok(())
    }

    pub(super) async fn settings(&mut self, tenant: &Tenant, settings: &Settings) -> Result<()> {
        for (key, setting) in settings {
            let (name, default) = (key.get_ref(), self.portal.defaults.get(key));
            let stored = self.stored(tenant, name).await?;
            if setting.locked {
                self.problem(key, "only a default can be `locked`");
            }
            if stored.inherited.as_ref().is_some_and(|it| it.server_wide) && tenant.id != system()?
            {
                self.problem(
                    key,
                    format_args!("{key} holds for the whole server; set it in `system`"),
                );
            }
            let Some(value) = self.checked(key, setting, default, &stored) else { continue };
            let input = json!({ "open_to_users": setting.open_to_users.unwrap_or_default() });
            let title = format!("setting {}/{key}", tenant.id);
            let step = Step::new::<SetSetting>(&tenant.id, key.span().start, title, input);
            let flags = comparable_flags(setting, default, &stored);
            let inherits_secret = stored.own.is_none() && default.is_some_and(is_secret);
            let secret = setting.secret.or(inherits_secret.then_some(true));
            let setting = Setting { secret, ..setting.clone() };
            self.steps.extend(write(step, name, &setting, value, flags, &stored));
        }
        Ok(())
    }

    async fn stored(&self, tenant: &Tenant, key: &SettingKey) -> Result<Stored> {
        let in_effect = self.read(&tenant.id, GetSetting::new(key.clone())).await?;
        let (own, inherited) = match in_effect {
            Some(setting) if setting.source != Source::Client => (None, Some(Some(setting))),
            own => {
                let default = self.read(&system()?, GetDefault::new(key.clone())).await;
                (own, or_none("forbidden", default)?)
            }
        };
        let clear = self.clear(&tenant.id, &own, RevealSetting::new(key.clone())).await?;
        Ok(Stored { own, is_partial: inherited.is_none(), inherited: inherited.flatten(), clear })
    }

    async fn read(&self, client: &Slug, get: impl Operation) -> Result<Option<config::Setting>> {
        or_none("not_found", self.remote.call_as(client, &get).await)
    }

    async fn clear(
        &self,
        client: &Slug,
        own: &Option<config::Setting>,
        reveal: impl Operation,
    ) -> Result<Option<Value>> {
        let clear = match own {
            Some(own) if own.secret => {
                or_none("forbidden", self.read(client, reveal).await)?.flatten()
            }
            own => own.clone(),
        };
        Ok(clear.map(|setting| setting.value))
    }

    /// The value, unless the server would refuse it.
    fn checked(
        &mut self,
        key: &Spanned<SettingKey>,
        setting: &Setting,
        default: Option<&Setting>,
        stored: &Stored,
    ) -> Option<Value> {
        let checked = check(key.get_ref(), setting, default, stored);
        checked.map_err(|problem| self.problem(key, format_args!("{key}: {problem}"))).ok()
    }
}

fn is_secret(setting: &Setting) -> bool {
    setting.secret.unwrap_or(setting.env.is_some())
}

fn check(
    key: &str,
    setting: &Setting,
    default: Option<&Setting>,
    Stored { own, inherited, .. }: &Stored,
) -> Result<Value, String> {
    let value = match (&setting.value, &setting.env) {
        (Some(value), None) => value.clone(),
        (None, Some(variable)) => (env::var(variable).ok().filter(|text| !text.is_empty()))
            .ok_or_else(|| format!("set the environment variable {variable}"))?
            .into(),
        _ => return Err("give either `value` or `env`".into()),
    };
    if key.starts_with("ebl.") && own.is_none() && inherited.is_none() {
        return Err("this is none of EBL's settings here; `config/list/setting` shows them".into());
    }
    if setting.locked && setting.open_to_users == Some(true) {
        return Err("`locked` and `open_to_users` exclude each other".into());
    }
    let schemas = [(Some(setting), own), (default, inherited)].map(|(declared, stored)| {
        let declared = declared.and_then(|setting| setting.schema.as_ref());
        declared.or_else(|| stored.as_ref()?.schema.as_ref())
    });
    for schema in schemas.into_iter().flatten() {
        ebl_config::check_value("value", &value, schema).map_err(|error| error.to_string())?;
    }
    Ok(value)
}

/// The flags that a client's setting should show afterwards. The server shows those in effect, so
/// the client's own `open_to_users` can be compared only where the default does not decide it.
fn comparable_flags(setting: &Setting, default: Option<&Setting>, stored: &Stored) -> Value {
    let Stored { own, inherited, is_partial, .. } = stored;
    let is_locked = own.as_ref().is_some_and(|own| own.locked);
    let open = match (setting.open_to_users, inherited) {
        _ if is_locked => None,
        (Some(true), _) => Some(true),
        (_, Some(inherited)) if inherited.open_to_users => None,
        (None, _) if *is_partial => None,
        _ => Some(false),
    };
    // A new lock hides the client's value until that is written again.
    let is_hidden = own.is_some() && !is_locked && default.is_some_and(|default| default.locked);
    json!({ "locked": is_hidden.then_some(true), "open_to_users": open })
}

/// Completes `step`, if anything differs.
fn write(
    mut step: Step,
    key: &SettingKey,
    setting: &Setting,
    value: Value,
    flags: Value,
    Stored { own, inherited, clear, .. }: &Stored,
) -> Option<Step> {
    let was_secret = own.as_ref().or(inherited.as_ref()).is_some_and(|stored| stored.secret);
    let secret = setting.secret.unwrap_or(is_secret(setting) || was_secret);
    let mut old = own.as_ref().map(|own| json!(own));
    if let Some(old) = &mut old {
        old["value"] = json!(clear);
        old["schema"] = own.as_ref()?.schema.clone().unwrap_or(true.into());
    }
    let mut wanted = json!({ "value": value, "secret": secret, "schema": setting.schema });
    wanted.as_object_mut()?.extend(changes(None, flags));
    let mut changes = changes(old.as_ref(), wanted);
    if changes.is_empty() {
        return None;
    }
    if old.is_none() {
        changes.retain(|name, value| name == "value" || *value != false);
    }
    if (secret || was_secret) && changes.contains_key("value") {
        changes.insert("value".into(), HIDDEN.into());
        old.iter_mut().for_each(|old| old["value"] = HIDDEN.into());
    }
    let rest = json!({ "key": key, "value": value, "secret": secret, "schema": setting.schema });
    step.input.as_object_mut()?.extend(self::changes(None, rest));
    Some(step.showing(old.as_ref(), &changes))
}
