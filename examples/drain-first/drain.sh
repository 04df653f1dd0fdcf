#!/bin/sh
# Runs before a node is restarted, reimaged or deleted. If it fails, the node is left as it is.
set -eu
node=$(echo "$VMSS_COMPUTER_NAME" | tr '[:upper:]' '[:lower:]')

# A node whose image is bad may never have joined.
known=$(kubectl get node "$node" --ignore-not-found --output name)
[ -n "$known" ] || exit 0
kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --skip-wait-for-delete-timeout=60 --timeout=10m
