// Starts the script. What it does with a page's markup:
//
// id                  The element stays the same one over updates.
// form                A POST goes with the token, once, with its submitter, its files and a field `once`
//                     that stays the same until it is changed or succeeds. A GET is a filter of the page.
// A field with an id, or in a form with one
//                     A draft: it is kept in this tab, on any page, until its form succeeds. So the id must
//                     name what the text is for. Not under `data-no-draft`, which is for secrets.
// data-confirm        On a form or its button: asks first.
// data-keep           Updates leave the element alone.
// data-item           `j` and `k` go through these. When the focused one goes, the next gets the focus.
//                     One that is being typed in, or has `data-stays`, stays with the class `gone`.
// data-settles        When one of these, a .pause or a .notice goes or is moved, #app is
//                     `.settling` for a moment, and the buttons in them take no click.
// data-key, data-opens, data-closes
//                     A key that clicks it; the id of a dialog to open; closes its dialog.
// data-scrolls        The page is not scrolled to its top when it is opened. An `autofocus` gets the focus.
// img[data-from]      Is fetched with the token.
// .crumbs a           Without a query, goes back to that list as it was left.
//
// A page's own module is a file here and a line in assets.rs. It can listen on the document for
// `korch:drawing` and `korch:drawn`, before and after each update (`detail.isNewPage`), and for
// `korch:sent`, which bubbles from a form that has succeeded.

import { applyTheme } from "./controls.js";
import { arrive } from "./navigation.js";

applyTheme();
arrive();
