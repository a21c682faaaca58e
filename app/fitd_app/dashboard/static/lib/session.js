/** The token, which stays in this tab unless the user asks to be remembered, and what it may do. */

const KEY = "fitd-token";
let tellApp = () => {};

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function keepToken(secret, remember) {
  forgetToken();
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
}

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

export function onRefusal(listener) {
  tellApp = listener;
}

export const refused = (error) => tellApp(error);

/** The reply of `/v1/me`, which is read before any page is drawn. */
export const me = { name: null, role: "predict" };
export const mayRead = () => me.role !== "predict";
/** Whether this token may cancel, delete or move it. */
export const mayChange = ({ created_by }) => me.role === "admin" || (mayRead() && created_by === me.name);
