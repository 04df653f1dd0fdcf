#!/bin/sh
# Runs once a node is healthy on the new model. If it fails, so does the gate.
set -eu
node=$(echo "$VMSS_COMPUTER_NAME" | tr '[:upper:]' '[:lower:]')

kubectl wait "node/$node" --for=condition=Ready --timeout=5m
kubectl uncordon "$node"
