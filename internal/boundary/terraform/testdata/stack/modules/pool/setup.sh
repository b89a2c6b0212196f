#!/bin/bash
set -eu
apt-get install -y redis-server=5:7.0.15-1
