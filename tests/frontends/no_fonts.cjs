// Next reads this in place of Google Fonts.
module.exports = new Proxy({}, { get: () => "@font-face { font-family: Inter; src: local(sans-serif); }" });
