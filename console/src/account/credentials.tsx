// The lists of keys, sessions and passkeys. `of` is the path of their holder: oneself, a user or an app.

import type { ComponentChildren, VNode } from "preact";

import { path, withQuery } from "../api";
import { t } from "../messages";
import { usePlace } from "../place";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import type { Field } from "../ui/form";
import { day } from "../ui/inputs";
import { List } from "../ui/list";
import { Badge, Section, ShownOnce, When } from "../ui/parts";
import { pickMany } from "../ui/picker";
import { permissions } from "../views/names";

export function Keys({ of, canCreate, canDelete }: { of: string; canCreate: boolean; canDelete: boolean }): VNode {
  const { api } = usePlace();
  const target = `${of}/keys`;
  const fields: Field[] = [
    { name: "name", label: t("ui.name"), required: true, isHalf: true },
    { name: "expires_at", label: t("ui.key.until"), input: day(1), isHalf: true },
    { name: "permissions", label: t("ui.key.limits"), hint: t("ui.key.limits_hint"), input: pickMany(permissions) },
  ];
  const create = (
    <Action
      label={t("ui.key.add")}
      when={canCreate}
      fields={fields}
      run={(values) =>
        api.post(target, { ...values, permissions: values.permissions?.length ? values.permissions : undefined })
      }
      result={(key: Schemas["NewKey"]) => <ShownOnce facts={[[t("ui.key"), key.token]]} />}
    />
  );
  return (
    <Section title={t("ui.keys")} actions={create}>
      <List<Schemas["ApiKey"]>
        target={target}
        columns={[
          [t("ui.name"), (it) => it.name],
          [t("ui.key.limits"), (it) => it.permissions?.join(", ") ?? "–"],
          [t("ui.last_used"), (it) => (it.last_used_at ? <When time={it.last_used_at} /> : "–")],
          [t("ui.key.until"), (it) => <When time={new Date(Date.parse(it.expires_at) - 1).toISOString()} isDay />],
        ]}
        actions={({ id, name }) => (
          <Action
            label={t("ui.delete")}
            title={t("ui.delete_title", { name })}
            kind="danger"
            when={canDelete}
            warning={t("ui.key.delete")}
            run={() => api.delete(target + path`/${id}`)}
          />
        )}
        empty={t("ui.none")}
      />
    </Section>
  );
}

export function Sessions({ of, canEnd }: { of: string; canEnd: boolean }): VNode {
  const { api } = usePlace();
  const [target, isOwn] = [`${of}/sessions`, of === "/v1/me"];
  const endAll = (
    <Action
      label={t(isOwn ? "ui.session.end_others" : "ui.session.end_all")}
      when={canEnd}
      warning={t("ui.final")}
      run={() => api.delete(withQuery(target, { keep_current: isOwn || undefined }))}
    />
  );
  return (
    <Section title={t("ui.sessions")} actions={endAll}>
      <List<Schemas["Session"]>
        target={target}
        columns={[
          [
            t("ui.session.where"),
            (it) => (
              <>
                {t(`ui.session.${it.kind}`)} {it.current && <Badge tone="good">{t("ui.session.current")}</Badge>}
              </>
            ),
          ],
          [t("ui.session.source"), (it) => it.source],
          [t("ui.last_used"), (it) => <When time={it.last_used_at} />],
        ]}
        actions={(it) => (
          <Action
            label={t("ui.session.end")}
            when={canEnd && !it.current}
            run={() => api.delete(target + path`/${it.id}`)}
          />
        )}
        empty={t("ui.none")}
      />
    </Section>
  );
}

interface PasskeysProps {
  of: string;
  about?: string;
  add?: ComponentChildren;
  actions: (passkey: Schemas["Passkey"]) => ComponentChildren;
}

export function Passkeys({ of, about, add, actions }: PasskeysProps): VNode {
  return (
    <Section title={t("passkeys.title")} about={about} actions={add}>
      <List<Schemas["Passkey"]>
        target={`${of}/passkeys`}
        isWhole
        columns={[
          [t("ui.name"), (it) => it.name],
          [t("ui.created"), (it) => <When time={it.created_at} isDay />],
          [t("ui.last_used"), (it) => (it.last_used_at ? <When time={it.last_used_at} /> : "–")],
        ]}
        actions={actions}
        empty={t("ui.none")}
      />
    </Section>
  );
}
