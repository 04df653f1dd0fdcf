# The sets that the benchmark rolls changes out to. It turns the marked comments into code for our provider.

variable "subnet_id" { type = string }
variable "uniform_sets" { default = 0 }
variable "flexible_sets" { default = 0 }
variable "instances" { default = 100 }
variable "mode" { default = "Manual" }
variable "surge_percent" { default = 0 }
variable "method" { default = null }
variable "soak" { default = null }
variable "pause" { default = null }
variable "is_release" { default = "false" }
variable "azures_pause" { default = "PT0S" }
variable "azure_surges" { default = false }
variable "image_version" { default = "1.0.0" }
variable "custom_data" { default = "first" }
variable "script" { default = "first" }

locals {
  key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFhmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZm"

  extensions = {
    health = {
      publisher = "Microsoft.ManagedServices"
      type      = "ApplicationHealthLinux"
      settings  = jsonencode({ protocol = "tcp", port = 80 })
    }
    script = {
      publisher = "Microsoft.Azure.Extensions"
      type      = "CustomScript"
      settings  = jsonencode({ commandToExecute = var.script })
    }
  }
}

resource "azurerm_linux_virtual_machine_scale_set" "web" {
  # ours: provider = vmss
  count               = var.uniform_sets
  name                = "web-${count.index}"
  resource_group_name = "bench"
  location            = "westeurope"
  instances           = var.instances
  upgrade_mode        = var.mode

  sku                    = "Standard_D2s_v5"
  admin_username         = "azureuser"
  custom_data            = base64encode(var.custom_data)
  overprovision          = false
  single_placement_group = false

  admin_ssh_key {
    username   = "azureuser"
    public_key = local.key
  }

  dynamic "rolling_upgrade_policy" {
    for_each = var.mode == "Rolling" ? [20] : []

    content {
      max_batch_instance_percent              = 20
      max_unhealthy_instance_percent          = 20
      max_unhealthy_upgraded_instance_percent = 20
      pause_time_between_batches              = var.azures_pause
      maximum_surge_instances_enabled         = var.azure_surges
    }
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = var.image_version
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Standard_LRS"
  }

  network_interface {
    name    = "primary"
    primary = true

    ip_configuration {
      name      = "primary"
      primary   = true
      subnet_id = var.subnet_id
    }
  }

  dynamic "extension" {
    for_each = local.extensions

    content {
      name                 = extension.key
      publisher            = extension.value.publisher
      type                 = extension.value.type
      type_handler_version = "1.0"
      settings             = extension.value.settings
    }
  }

  # azurerm needs over three hours for a good change of 100 Manual instances.
  timeouts {
    update = "4h"
  }

  # ours: rollout {
  # ours:   README_BLOCK
  # ours:   surge_percent = var.surge_percent
  # ours:   method        = var.method
  # ours:   soak          = var.soak
  # ours:   pause         = var.pause
  # ours:   release       = var.is_release ? var.image_version : null
  # ours: }
}

resource "azurerm_orchestrated_virtual_machine_scale_set" "web" {
  # ours: provider = vmss
  count               = var.flexible_sets
  name                = "web-${count.index}"
  resource_group_name = "bench"
  location            = "westeurope"
  instances           = var.instances
  upgrade_mode        = var.mode

  sku_name                    = "Standard_D2s_v5"
  platform_fault_domain_count = 1

  os_profile {
    custom_data = base64encode(var.custom_data)

    linux_configuration {
      admin_username = "azureuser"

      admin_ssh_key {
        username   = "azureuser"
        public_key = local.key
      }
    }
  }

  dynamic "rolling_upgrade_policy" {
    for_each = var.mode == "Rolling" ? [20] : []

    content {
      max_batch_instance_percent              = 20
      max_unhealthy_instance_percent          = 20
      max_unhealthy_upgraded_instance_percent = 20
      pause_time_between_batches              = var.azures_pause
      maximum_surge_instances_enabled         = var.azure_surges
    }
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = var.image_version
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Standard_LRS"
  }

  network_interface {
    name    = "primary"
    primary = true

    ip_configuration {
      name      = "primary"
      primary   = true
      subnet_id = var.subnet_id
    }
  }

  dynamic "extension" {
    for_each = local.extensions

    content {
      name                 = extension.key
      publisher            = extension.value.publisher
      type                 = extension.value.type
      type_handler_version = "1.0"
      settings             = extension.value.settings
    }
  }

  # azurerm needs over three hours for a good change of 100 Manual instances.
  timeouts {
    update = "4h"
  }

  # ours: rollout {
  # ours:   README_BLOCK
  # ours:   surge_percent = var.surge_percent
  # ours:   method        = var.method
  # ours:   soak          = var.soak
  # ours:   pause         = var.pause
  # ours:   release       = var.is_release ? var.image_version : null
  # ours: }
}
