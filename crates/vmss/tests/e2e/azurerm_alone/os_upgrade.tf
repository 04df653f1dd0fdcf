# A set in each mode in which azurerm takes automatic OS upgrade.

resource "azurerm_resource_group" "this" {
  name     = "upgrades"
  location = local.location
}

resource "azurerm_virtual_network" "this" {
  name                = "net"
  resource_group_name = azurerm_resource_group.this.name
  location            = local.location
  address_space       = ["10.0.0.0/16"]

  subnet {
    name             = "main"
    address_prefixes = ["10.0.1.0/24"]
  }
}

resource "azurerm_linux_virtual_machine_scale_set" "this" {
  for_each = toset(["Automatic", "Rolling"])

  name                = lower(each.key)
  resource_group_name = azurerm_resource_group.this.name
  location            = local.location
  sku                 = "Standard_D2s_v5"
  instances           = 2
  admin_username      = "operator"
  upgrade_mode        = each.key

  admin_ssh_key {
    username   = "operator"
    public_key = local.ssh_key
  }

  automatic_os_upgrade_policy {
    enable_automatic_os_upgrade = true
    disable_automatic_rollback  = false
  }

  rolling_upgrade_policy {
    max_batch_instance_percent              = 20
    max_unhealthy_instance_percent          = 20
    max_unhealthy_upgraded_instance_percent = 20
    pause_time_between_batches              = "PT0S"
  }

  extension {
    name                 = "health"
    publisher            = "Microsoft.ManagedServices"
    type                 = "ApplicationHealthLinux"
    type_handler_version = "1.0"
    settings             = jsonencode({ protocol = "tcp", port = 22 })
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-22_04-lts"
    sku       = "server"
    version   = "latest"
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
  }

  network_interface {
    name    = "main"
    primary = true

    ip_configuration {
      name      = "main"
      primary   = true
      subnet_id = one(azurerm_virtual_network.this.subnet).id
    }
  }
}
