# A change goes to a tenth of the set and stops there, until someone approves the rest. deploy.yml is the pipeline.

variable "ssh_public_key" {
  type = string
}

variable "image_version" {
  type    = string
  default = "24.04.202502210"
}

variable "hold_at_percent" {
  type    = number
  default = 10
}

resource "azurerm_orchestrated_virtual_machine_scale_set" "web" {
  provider = vmss

  name                        = "web"
  resource_group_name         = azurerm_resource_group.main.name
  location                    = azurerm_resource_group.main.location
  sku_name                    = "Standard_D2s_v5"
  platform_fault_domain_count = 1
  instances                   = 10

  rollout {
    on_failure      = "RollBack"
    hold_at_percent = var.hold_at_percent
    alert_rule_ids  = [azurerm_monitor_metric_alert.cpu.id]

    stage {
      percent = 50
      soak    = "PT15M"
    }
  }

  extension {
    name                 = "health"
    publisher            = "Microsoft.ManagedServices"
    type                 = "ApplicationHealthLinux"
    type_handler_version = "1.0"
    settings             = jsonencode({ protocol = "tcp", port = 22 })
  }

  os_profile {
    linux_configuration {
      admin_username = "azureuser"

      admin_ssh_key {
        username   = "azureuser"
        public_key = var.ssh_public_key
      }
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
    storage_account_type = "Premium_LRS"
  }

  network_interface {
    name    = "primary"
    primary = true

    ip_configuration {
      name      = "primary"
      primary   = true
      subnet_id = azurerm_subnet.main.id
    }
  }
}

# The set refers to the rule, so the rule cannot refer to the set. It watches the group's VMs.
resource "azurerm_monitor_metric_alert" "cpu" {
  name                     = "cpu"
  resource_group_name      = azurerm_resource_group.main.name
  scopes                   = [azurerm_resource_group.main.id]
  target_resource_type     = "Microsoft.Compute/virtualMachines"
  target_resource_location = azurerm_resource_group.main.location
  window_size              = "PT1M"

  criteria {
    metric_namespace = "Microsoft.Compute/virtualMachines"
    metric_name      = "Percentage CPU"
    aggregation      = "Average"
    operator         = "GreaterThan"
    threshold        = 90
  }
}
