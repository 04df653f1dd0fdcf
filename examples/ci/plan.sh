#!/bin/sh
# Plans in a fresh checkout. Review the output, then apply the saved plan from any checkout of the same commit.
set -eu

terraform init -input=false # downloads the modules, which are with azurerm at first
vmss adopt                  # hands their scale sets to vmss
git diff --exit-code        # fails if that had to change a file that is committed
terraform plan -input=false -out=plan.tfplan
