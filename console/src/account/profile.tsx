// A user's names, addresses and stored data.

import type { VNode } from "preact";

import { postalAddresses } from "../books/contact";
import { t } from "../messages";
import { useGet, usePlace } from "../place";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { email, language } from "../ui/inputs";
import { Badge, Section, Usage } from "../ui/parts";
import { Loaded } from "../ui/status";
import { proofField } from "./security";

export const languageField = (): Field => ({
  name: "locale",
  label: t("ui.language"),
  input: language(t("ui.language.any")),
  isHalf: true,
});

function Email({ user }: { user: Schemas["User"] }): VNode {
  const { api, may } = usePlace();
  const fields = [{ name: "email", label: t("ui.email.new"), input: email, required: true }, proofField()];
  const actions = [
    <Action
      label={t("ui.email.confirm")}
      when={Boolean(user.email) && !user.email_verified && may("authn/request/verification")}
      run={() => api.post("/v1/me/email/verification")}
      done={t("ui.email.sent")}
    />,
    <Action
      label={t("ui.email.change")}
      when={may("authn/change/email")}
      fields={fields}
      run={(values) => api.put("/v1/me/email", values)}
      result={() => <p>{t("ui.email.sent")}</p>}
    />,
  ];
  return (
    <Section title={t("email")} actions={actions}>
      <p>
        {user.email ?? t("ui.email.none")} {user.email_verified && <Badge tone="good">{t("ui.email.confirmed")}</Badge>}
      </p>
    </Section>
  );
}

export function Profile(): VNode {
  const { api, may, me } = usePlace();
  const fields: Field[] = [
    { name: "given_name", label: t("ui.given_name"), isHalf: true },
    { name: "family_name", label: t("ui.family_name"), isHalf: true },
    { name: "display_name", label: t("ui.display_name"), isHalf: true },
    languageField(),
  ];
  const download = (
    <Action
      label={t("ui.data.download")}
      when={may("user/reveal/profile")}
      run={() => api.download("/v1/me/export", `${me.username}.json`)}
    />
  );
  return (
    <>
      <RecordEditor target="/v1/me/profile" fields={fields} />
      <Loaded from={useGet<Schemas["User"]>("/v1/me/profile")}>{(user) => <Email user={user} />}</Loaded>
      <Section title={t("ui.data")} about={t("ui.data.about")} actions={download}>
        <Loaded from={useGet<Schemas["StorageUsage"]>("/v1/me/usage")}>
          {(it) => <Usage bytes={it.bytes} quota={it.quota_bytes} />}
        </Loaded>
      </Section>
    </>
  );
}

export function Addresses(): VNode {
  const kinds: [string[], string][] = [
    [["billing"], t("ui.address.billing")],
    [["delivery"], t("ui.address.delivery")],
    [["billing", "delivery"], t("ui.address.both")],
  ];
  return <RecordEditor target="/v1/me/card" fields={[postalAddresses(kinds)]} />;
}
