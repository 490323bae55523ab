#!/bin/bash
# The viewer's JavaScript. A Node.js from elsewhere does not look where Debian keeps ESLint's own modules.
NODE_PATH=/usr/share/nodejs eslint --format unix web
tsc -p web
