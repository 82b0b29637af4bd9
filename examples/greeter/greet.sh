#!/bin/sh
echo "Helo, wrld!"
