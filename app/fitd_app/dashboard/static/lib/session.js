/** The token, which stays in this tab unless the user asks to be remembered. */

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
