# Every resource type that the emulator models for scale sets, as the real azurerm manages it.
# The test harness declares the provider, `local.location` and `local.ssh_key`.

variable "release" {
  description = "Raising it changes something in every set and VM."
  type        = number
  default     = 1
}

locals {
  family   = azurerm_resource_group.this.name
  password = "Emulated-Passw0rd"
  version  = "${var.release}.0.0"
}

resource "azurerm_resource_group" "this" {
  name     = "Family"
  location = "West Europe"
}

resource "azurerm_virtual_network" "this" {
  name                = "network"
  resource_group_name = local.family
  location            = local.location
  address_space       = ["10.0.0.0/16"]
}

resource "azurerm_subnet" "this" {
  name                 = "machines"
  resource_group_name  = local.family
  virtual_network_name = azurerm_virtual_network.this.name
  address_prefixes     = ["10.0.1.0/24"]
}

resource "azurerm_public_ip" "this" {
  name                = "front"
  resource_group_name = local.family
  location            = local.location
  allocation_method   = "Static"
  domain_name_label   = "front"
}

resource "azurerm_lb" "this" {
  name                = "front"
  resource_group_name = local.family
  location            = local.location

  frontend_ip_configuration {
    name                 = "public"
    public_ip_address_id = azurerm_public_ip.this.id
  }
}

resource "azurerm_lb_backend_address_pool" "this" {
  name            = "web"
  loadbalancer_id = azurerm_lb.this.id
}

resource "azurerm_lb_probe" "this" {
  name            = "web"
  loadbalancer_id = azurerm_lb.this.id
  port            = 80
}

resource "azurerm_lb_rule" "this" {
  name                           = "web"
  loadbalancer_id                = azurerm_lb.this.id
  frontend_ip_configuration_name = "public"
  backend_address_pool_ids       = [azurerm_lb_backend_address_pool.this.id]
  probe_id                       = azurerm_lb_probe.this.id
  protocol                       = "Tcp"
  frontend_port                  = 80
  backend_port                   = 80
}

resource "azurerm_linux_virtual_machine_scale_set" "this" {
  name                = "linux"
  resource_group_name = local.family
  location            = local.location
  sku                 = "Standard_D2s_v5"
  instances           = 3
  zones               = ["1", "2", "3"]
  admin_username      = "operator"
  custom_data         = base64encode("#cloud-config")
  user_data           = base64encode("release ${var.release}")
  upgrade_mode        = "Rolling"
  health_probe_id     = azurerm_lb_probe.this.id
  depends_on          = [azurerm_lb_rule.this]

  admin_ssh_key {
    username   = "operator"
    public_key = local.ssh_key
  }

  identity {
    type = "SystemAssigned"
  }

  boot_diagnostics {}

  automatic_instance_repair {
    enabled = true
  }

  rolling_upgrade_policy {
    max_batch_instance_percent              = 20
    max_unhealthy_instance_percent          = 20
    max_unhealthy_upgraded_instance_percent = 20
    pause_time_between_batches              = "PT1M"
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = local.version
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
  }

  data_disk {
    lun                  = 0
    caching              = "None"
    disk_size_gb         = 32
    storage_account_type = "Premium_LRS"
  }

  network_interface {
    name    = "main"
    primary = true

    ip_configuration {
      name                                   = "main"
      primary                                = true
      subnet_id                              = azurerm_subnet.this.id
      load_balancer_backend_address_pool_ids = [azurerm_lb_backend_address_pool.this.id]

      public_ip_address {
        name = "own"
      }
    }
  }
}

resource "azurerm_virtual_machine_scale_set_extension" "this" {
  name                         = "script"
  virtual_machine_scale_set_id = azurerm_linux_virtual_machine_scale_set.this.id
  publisher                    = "Microsoft.Azure.Extensions"
  type                         = "CustomScript"
  type_handler_version         = "2.1"
  settings                     = jsonencode({ timestamp = var.release })
  protected_settings           = jsonencode({ commandToExecute = "true" })
}

resource "azurerm_windows_virtual_machine_scale_set" "this" {
  name                = "windows"
  resource_group_name = local.family
  location            = local.location
  sku                 = "Standard_D2s_v5"
  instances           = 2
  admin_username      = "operator"
  admin_password      = local.password

  source_image_reference {
    publisher = "MicrosoftWindowsServer"
    offer     = "WindowsServer"
    sku       = "2022-datacenter"
    version   = local.version
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Standard_LRS"
  }

  network_interface {
    name    = "main"
    primary = true

    ip_configuration {
      name      = "main"
      primary   = true
      subnet_id = azurerm_subnet.this.id
    }
  }
}

resource "azurerm_orchestrated_virtual_machine_scale_set" "this" {
  name                        = "flex"
  resource_group_name         = local.family
  location                    = local.location
  platform_fault_domain_count = 1
  sku_name                    = "Standard_D2s_v5"
  instances                   = 2
  upgrade_mode                = "Rolling"

  rolling_upgrade_policy {
    max_batch_instance_percent              = 50
    max_unhealthy_instance_percent          = 50
    max_unhealthy_upgraded_instance_percent = 20
    pause_time_between_batches              = "PT0S"
  }

  os_profile {
    linux_configuration {
      admin_username = "deployer"

      admin_ssh_key {
        username   = "deployer"
        public_key = local.ssh_key
      }
    }
  }

  extension {
    name                 = "health"
    publisher            = "Microsoft.ManagedServices"
    type                 = "ApplicationHealthLinux"
    type_handler_version = "2.0"
    settings             = jsonencode({ protocol = "tcp", port = 80 })
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = local.version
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
      subnet_id = azurerm_subnet.this.id

      public_ip_address {
        name = "own"
      }
    }
  }
}

resource "azurerm_virtual_machine_scale_set_standby_pool" "this" {
  name                                  = "spare"
  resource_group_name                   = local.family
  location                              = local.location
  attached_virtual_machine_scale_set_id = azurerm_orchestrated_virtual_machine_scale_set.this.id
  virtual_machine_state                 = "Deallocated"

  elasticity_profile {
    max_ready_capacity = 2 + var.release
    min_ready_capacity = 1
  }
}

resource "azurerm_orchestrated_virtual_machine_scale_set" "placement" {
  name                        = "placement"
  resource_group_name         = local.family
  location                    = local.location
  platform_fault_domain_count = 1
  single_placement_group      = false
  tags                        = { release = var.release }
}

resource "azurerm_virtual_machine_scale_set" "this" {
  name                = "legacy"
  resource_group_name = local.family
  location            = local.location
  upgrade_policy_mode = "Automatic"

  sku {
    name     = "Standard_F2s_v2"
    capacity = 1 + var.release
  }

  os_profile {
    computer_name_prefix = "legacy"
    admin_username       = "operator"
    admin_password       = local.password
  }

  storage_profile_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = local.version
  }

  storage_profile_os_disk {
    caching           = "ReadWrite"
    create_option     = "FromImage"
    managed_disk_type = "Standard_LRS"
  }

  network_profile {
    name    = "main"
    primary = true

    ip_configuration {
      name      = "main"
      primary   = true
      subnet_id = azurerm_subnet.this.id
    }
  }
}

resource "azurerm_network_interface" "this" {
  for_each            = toset(["linux", "windows"])
  name                = each.key
  resource_group_name = local.family
  location            = local.location

  ip_configuration {
    name                          = "main"
    subnet_id                     = azurerm_subnet.this.id
    private_ip_address_allocation = "Dynamic"
  }
}

resource "azurerm_linux_virtual_machine" "this" {
  name                         = "leaver"
  resource_group_name          = local.family
  location                     = local.location
  size                         = "Standard_D2s_v5"
  admin_username               = "operator"
  network_interface_ids        = [azurerm_network_interface.this["linux"].id]
  virtual_machine_scale_set_id = var.release == 1 ? azurerm_orchestrated_virtual_machine_scale_set.placement.id : null

  admin_ssh_key {
    username   = "operator"
    public_key = local.ssh_key
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = "latest"
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
    disk_size_gb         = 32 * var.release
  }
}

resource "azurerm_windows_virtual_machine" "this" {
  name                         = "joiner"
  resource_group_name          = local.family
  location                     = local.location
  size                         = "Standard_D${2 * var.release}s_v5"
  admin_username               = "operator"
  admin_password               = local.password
  network_interface_ids        = [azurerm_network_interface.this["windows"].id]
  virtual_machine_scale_set_id = var.release == 1 ? null : azurerm_orchestrated_virtual_machine_scale_set.placement.id

  source_image_reference {
    publisher = "MicrosoftWindowsServer"
    offer     = "WindowsServer"
    sku       = "2022-datacenter"
    version   = "latest"
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Standard_LRS"
  }
}

data "azurerm_virtual_machine_scale_set" "this" {
  for_each            = { uniform = azurerm_linux_virtual_machine_scale_set.this.id, flex = azurerm_orchestrated_virtual_machine_scale_set.this.id }
  name                = basename(each.value)
  resource_group_name = local.family
  depends_on          = [azurerm_virtual_machine_scale_set_standby_pool.this]
}

output "addresses" {
  value = { for mode, set in data.azurerm_virtual_machine_scale_set.this : mode => [for instance in set.instances : [instance.private_ip_address, instance.public_ip_address, instance.power_state]] }
}
