// How a user signs in, as they manage it themselves.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { encode } from "uqr";

import { path } from "../api";
import { t } from "../messages";
import { useGet, usePlace } from "../place";
import type { Page, Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { type Field, Form } from "../ui/form";
import { newPassword, text } from "../ui/inputs";
import { List } from "../ui/list";
import { closeDialog } from "../ui/overlays";
import { Copy, Section, When } from "../ui/parts";
import { Loaded } from "../ui/status";
import { Keys, Passkeys, Sessions } from "./credentials";
import { createCredential } from "./webauthn";

const ME = "/v1/me";

export const proofField = (name = "password"): Field => ({
  name,
  label: t("ui.password.current"),
  hint: t("ui.password.current_hint"),
  input: text({ type: "password", autocomplete: "current-password" }),
});

function Password(): VNode {
  const { api, may } = usePlace();
  const fields = [
    proofField("current_password"),
    { name: "password", label: t("reset.password"), input: newPassword, required: true },
  ];
  const change = (
    <Action
      label={t("reset.submit")}
      fields={fields}
      run={(values) => api.put(`${ME}/password`, values)}
      done={t("reset.done")}
    />
  );
  return (
    <Section
      title={t("password")}
      about={t("ui.password.about")}
      when={may("authn/change/password")}
      actions={change}
    />
  );
}

function OwnPasskeys(): VNode {
  const { api, may } = usePlace();
  const when = may("authn/create/passkey");
  async function add({ name, password }: Values) {
    const { options, state } = await api.post<Schemas["Ceremony"]>(`${ME}/passkey-options`, { password });
    await api.post(`${ME}/passkeys`, { name, state, credential: await createCredential(options as Values) });
  }
  return (
    <Passkeys
      of={ME}
      about={t("passkeys.hint")}
      add={
        <Action
          label={t("passkey.add")}
          when={when}
          fields={[{ name: "name", label: t("passkeys.new_name") }, proofField()]}
          run={add}
        />
      }
      actions={({ id, name }) => [
        <Action
          label={t("passkeys.rename")}
          when={when}
          fields={[{ name: "name", label: t("ui.name"), required: true }]}
          initial={{ name }}
          run={(values) => api.put(path`/v1/me/passkeys/${id}/name`, values)}
        />,
        <Action
          label={t("passkeys.remove")}
          title={t("ui.delete_title", { name })}
          kind="danger"
          when={when}
          fields={[proofField()]}
          run={(values) => api.post(path`/v1/me/passkeys/${id}/remove`, values)}
        />,
      ]}
    />
  );
}

function QrCode({ text }: { text: string }): VNode {
  const { data, size } = encode(text, { border: 4 });
  const squares = data.flatMap((row, y) => row.map((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : "")));
  return (
    <svg class="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label={t("enroll.qr")}>
      <path d={squares.join("")} />
    </svg>
  );
}

function RecoveryCodes({ recovery_codes: codes }: Schemas["RecoveryCodes"]): VNode {
  return (
    <>
      <p>{t("recovery.text")}</p>
      <pre>{codes.join("\n")}</pre>
      <Copy text={codes.join("\n")} label={t("ui.copy")} />
    </>
  );
}

function Enrolment({ secret, uri }: Schemas["TotpSecret"]): VNode {
  const { api } = usePlace();
  const [codes, setCodes] = useState<Schemas["RecoveryCodes"]>();
  const code: Field = {
    name: "code",
    label: t("code"),
    required: true,
    input: text({ inputmode: "numeric", autocomplete: "one-time-code" }),
  };
  return codes ? (
    <RecoveryCodes {...codes} />
  ) : (
    <>
      <p>{t("ui.totp.scan")}</p>
      <a href={uri}>
        <QrCode text={uri} />
      </a>
      <p>
        {t("enroll.key")} <Copy text={secret} />
      </p>
      <Form
        fields={[code]}
        label={t("continue")}
        cancel={closeDialog}
        submit={async (values) => setCodes(await api.post(`${ME}/totp/confirm`, values))}
      />
    </>
  );
}

function Authenticator(): VNode {
  const { api, may } = usePlace();
  const totp = useGet<Schemas["TotpStatus"]>(`${ME}/totp`);
  const [isOn, fields] = [totp.data?.enabled, [proofField()]];
  const actions = may("authn/create/totp") && [
    <Action
      label={t("ui.totp.set_up")}
      title={t("enroll.title")}
      when={isOn === false}
      fields={fields}
      run={(values) => api.post(`${ME}/totp`, values)}
      result={(it) => <Enrolment {...it} />}
    />,
    <Action
      label={t("ui.totp.renew")}
      when={isOn === true}
      fields={fields}
      run={(values) => api.post(`${ME}/totp/recovery-codes`, values)}
      result={(it) => <RecoveryCodes {...it} />}
    />,
    <Action
      label={t("ui.totp.turn_off")}
      kind="danger"
      when={isOn === true}
      fields={fields}
      run={(values) => api.post(`${ME}/totp/disable`, values)}
    />,
  ];
  return (
    <Section title={t("ui.totp")} actions={actions}>
      <Loaded from={totp}>
        {(it) => <p>{it.enabled ? t("ui.totp.on", { count: it.recovery_codes_left }) : t("ui.totp.off")}</p>}
      </Loaded>
    </Section>
  );
}

function Helpers(): VNode {
  const target = `${ME}/impersonations`;
  return (
    <Section title={t("ui.helpers")} when={Boolean(useGet<Page<unknown>>(target).data?.items.length)}>
      <List<Schemas["Impersonation"]>
        target={target}
        columns={[
          [t("ui.name"), (it) => it.acted_by.name ?? it.acted_by.username],
          [t("ui.helpers.reason"), (it) => it.reason],
          [t("ui.created"), (it) => <When time={it.created_at} />],
        ]}
        empty={t("ui.none")}
      />
    </Section>
  );
}

export function Security(): VNode {
  const { may } = usePlace();
  return (
    <>
      <Password />
      {may("authn/list/passkey") && <OwnPasskeys />}
      {may("authn/get/totp") && <Authenticator />}
      {may("authn/list/session") && <Sessions of={ME} canEnd={may("authn/end/session")} />}
      {may("authn/list/key") && (
        <Keys of={ME} canCreate={may("authn/create/key")} canDelete={may("authn/delete/key")} />
      )}
      {may("authn/list/impersonation") && <Helpers />}
    </>
  );
}
